"""Stand-ins for a rule's inputs, which record the NumPy operations done to them."""

import traceback
from numbers import Real
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from gtdsweep.core.exceptions import InputError
from gtdsweep.learners.rule import soft_threshold
from gtdsweep.learners.schemes import over_root

# Each has a function of the same name in gtdsweep.core.compiling.simd.
_COMPARISONS = ("less", "less_equal", "greater", "greater_equal", "equal", "not_equal")
_ROOTS_AND_LOGS = ("sqrt", "exp", "log")
_KEEP_TRUTHS = ("multiply", "maximum", "minimum", "absolute")  # on booleans, NumPy returns booleans
_ELEMENTWISE = {"add", "subtract", "divide", "power", *_KEEP_TRUTHS, *_ROOTS_AND_LOGS, *_COMPARISONS}
_REWRITTEN = {
    "negative": lambda x: -1.0 * x,
    "positive": lambda x: 1.0 * x,
    "square": lambda x: 1.0 * x if x.is_truth else x * x,
    "sign": lambda x: np.where(x > 0, 1.0, np.where(x < 0, -1.0, x)),  # 0 and NaN stay
}


class NotCompilable(InputError):
    """The rule is sound, but uses something that only the NumPy engine has."""


class ChangedInPlace(Exception):
    """A value was used after `+=` or the like changed it. NumPy sees the change, and a loop would not."""

    def __init__(self, stack: traceback.StackSummary) -> None:
        self.stack = stack


class Symbol(NDArrayOperatorsMixin):
    """The result of `operation` on `operands`, which are symbols and floats, or for an input its name."""

    def __init__(self, operation: str, operands: tuple[Any, ...], is_vector: bool) -> None:
        self.operation = operation
        self.operands = operands
        self.is_vector = is_vector
        self.is_truth = False  # whether NumPy would hold it as booleans
        # NumPy holds a sample's numbers as scalars, which `x += y` replaces, and all else as arrays.
        self.is_array = is_vector or operation in ("parameter", "state", "sum", "where")
        self.is_array |= any(isinstance(each, Symbol) and each.is_array for each in operands)
        self.overwritten: ChangedInPlace | None = None

    __hash__ = object.__hash__

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **options: Any) -> "Symbol":
        name, (target,) = ufunc.__name__, options.pop("out", (None,))[:1]
        if method != "__call__" or options or name not in (*_ELEMENTWISE, *_REWRITTEN):
            raise NotCompilable(f"np.{name} cannot be compiled.")
        if target is not None and not isinstance(target, Symbol):
            raise NotCompilable("Writing into an array cannot be compiled.")
        result = _ufunc(name, operands)
        if target is not None and target.is_array:
            target.overwritten = ChangedInPlace(traceback.extract_stack())
        return result

    def __array_function__(self, function: Any, types: Any, operands: Any, options: Any) -> "Symbol":
        if function is np.sum and len(operands) == 1 and options == {"axis": -1, "keepdims": True}:
            return Symbol("sum", (operand(self),), is_vector=False) if self.is_vector else 1.0 * self
        if function is np.where and len(operands) == 3:
            return _apply("where", operands)
        if function is np.clip and len(operands) == 3 and not options:
            return _apply("minimum", (_apply("maximum", operands[:2]), operands[2]))
        raise NotCompilable(f"np.{function.__name__} cannot be compiled.")

    def __bool__(self) -> bool:
        raise NotCompilable("A branch on a value cannot be compiled; np.where can.")

    def __float__(self) -> float:
        raise NotCompilable("math's functions and float() cannot be compiled; np.sqrt and the like can.")

    def __array__(self, *_: Any, **__: Any) -> np.ndarray:
        raise NotCompilable("Making an array of a value cannot be compiled.")

    def __getitem__(self, _: Any) -> "Symbol":
        raise NotCompilable("Indexing cannot be compiled.")


@soft_threshold.register
def _soft_threshold(x: Symbol, threshold: Any) -> Symbol:
    return _apply("soft_threshold", (x, threshold))


@over_root.register
def _over_root(size: Symbol, square: Any, floor: Any) -> Symbol:
    return _apply("over_root", (size, square, floor))


def operand(value: Any) -> Symbol | float:
    if isinstance(value, Symbol):
        if value.overwritten:
            raise value.overwritten
        return value
    if not isinstance(value := value[()] if isinstance(value, np.ndarray) else value, Real):
        raise NotCompilable(f"A constant of type {type(value).__name__} cannot be compiled; numbers can.")
    return float(value)


def is_vector(value: Symbol | float) -> bool:
    return isinstance(value, Symbol) and value.is_vector


def _ufunc(name: str, operands: tuple[Any, ...]) -> Symbol:
    if name in _REWRITTEN:
        return _REWRITTEN[name](*operands)
    if name == "power" and isinstance(operands[1], Real) and operands[1] in (2, 0.5):
        return _apply("sqrt", operands[:1]) if operands[1] == 0.5 else _REWRITTEN["square"](operands[0])
    if all(map(_is_truth, operands)):
        if name in _ROOTS_AND_LOGS:
            raise NotCompilable(f"np.{name} of a comparison has half precision, and cannot be compiled.")
        name = "maximum" if name == "add" else name  # to NumPy, the sum of two truths is their "or"
    return _apply(name, operands)


def _is_truth(value: Any) -> bool:
    return isinstance(value, bool) or (isinstance(value, Symbol) and value.is_truth)


def _apply(operation: str, values: tuple[Any, ...]) -> Symbol:
    operands = tuple(map(operand, values))
    symbol = Symbol(operation, operands, any(map(is_vector, operands)))
    truths = [_is_truth(value) for value in values[operation == "where" :]]
    symbol.is_truth = operation in _COMPARISONS or (operation in (*_KEEP_TRUTHS, "where") and all(truths))
    return symbol
