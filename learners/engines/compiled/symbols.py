"""Stand-ins for a rule's inputs, which record the NumPy operations done to them."""

from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass, field
from numbers import Real
from typing import Any, NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from gtdsweep.core.exceptions import InputError
from gtdsweep.core.user_code.blame import users_place
from gtdsweep.learners.rule import soft_threshold
from gtdsweep.learners.schemes import over_root

# Each has a function of the same name in gtdsweep.core.compiling.simd.
_COMPARISONS = ("less", "less_equal", "greater", "greater_equal", "equal", "not_equal")
_ROOTS_AND_LOGS = ("sqrt", "exp", "log")
_KEEP_TRUTHS = ("multiply", "maximum", "minimum", "absolute")  # on booleans, NumPy returns booleans
_ELEMENTWISE = {"add", "subtract", "divide", "power", *_KEEP_TRUTHS, *_ROOTS_AND_LOGS, *_COMPARISONS}
_WRITE_DOT = "A sum, product or norm of the sample's vectors alone is compiled only as dot(a, b)."
_REWRITTEN = {
    "negative": lambda x: -1.0 * x,
    "positive": lambda x: 1.0 * x,
    "square": lambda x: 1.0 * x if x.is_truth else x * x,
    "sign": lambda x: np.where(x > 0, 1.0, np.where(x < 0, -1.0, x)),  # 0 and NaN stay
}


class NotCompilable(InputError):
    """The rule is sound, but uses something that only the NumPy engine has."""


class _NoSuchAttribute(NotCompilable, AttributeError):
    """NumPy and `dot` ask for attributes that a value may lack, so this one may be caught."""


@dataclass
class Path:
    """One call of a rule on symbols. Its first tests have the outcomes in `branches`, and later ones hold."""

    branches: list[bool]
    most_tests: int
    tests: list["Symbol | float"] = field(default_factory=list)
    refusals: list[NotCompilable] = field(default_factory=list)
    # The forms are `@`, sums, norms and `if`. They may be of a cell's own values, or of the sample's alone.
    has_own_forms: bool = False
    shared_forms: list[NotCompilable] = field(default_factory=list)

    def follow(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """A refusal is raised even if the rule catches it."""
        token = _path.set(self)
        try:
            return function(*arguments)
        finally:
            _path.reset(token)
            if self.refusals:
                raise self.refusals[0]

    def branch(self, test: "Symbol") -> bool:
        self.tests.append(operand(test))
        if len(self.tests) > len(self.branches):
            self.branches.append(True)
        if test.is_vector or len(self.tests) > self.most_tests:
            _refuse("This branch", instead="np.where")
        self.note(test, "A branch on the sample alone is not compiled; np.where is.")
        return self.branches[len(self.tests) - 1]

    def note(self, result: "Symbol", limit: str) -> "Symbol":
        if result.is_shared:
            self.shared_forms.append(NotCompilable(f"{users_place()}{limit}"))
        else:
            self.has_own_forms = True
        return result


_path: ContextVar[Path] = ContextVar("path")


def _refuse(action: str, instead: str = "") -> NoReturn:
    refusal = NotCompilable(f"{action} cannot be compiled" + (f"; {instead} can." if instead else "."))
    if path := _path.get(None):
        path.refusals.append(refusal)
    raise refusal


class Symbol(NDArrayOperatorsMixin):
    """The result of `operation` on `operands`, which are symbols and floats, or for an input its name."""

    def __init__(self, operation: str, operands: tuple[Any, ...], is_vector: bool) -> None:
        self.operation = operation
        self.operands = operands
        self.is_vector = is_vector
        self.is_truth = False  # whether NumPy would hold it as booleans
        # Whether it depends on the sample alone, and so is the same for all cells.
        self.is_shared: bool = all(each.is_shared for each in operands if isinstance(each, Symbol))
        self.is_writable = True
        self.replacement: Symbol | None = None  # what `+=` or the like has made of it, under any name

    @classmethod
    def input(cls, kind: str, name: str, is_vector: bool) -> "Symbol":
        symbol = cls(kind, (name,), is_vector)
        symbol.is_shared, symbol.is_writable = kind == "sample", False
        return symbol

    def __hash__(self) -> int:
        if _path.get(None):  # the rule would never find it
            _refuse("Looking a value up in a set, a dict or a cache")
        return id(self)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **options: Any) -> "Symbol":
        name, (target,) = ufunc.__name__, options.pop("out", (None,))[:1]
        if (name, method, options) == ("add", "reduce", {"axis": -1, "keepdims": False}):  # as in `dot`
            return self._total()
        if name == "matmul" and not options and target is None:
            return _inner_product(*operands)
        if method != "__call__" or options or name not in (*_ELEMENTWISE, *_REWRITTEN):
            _refuse("% (np.remainder)" if name == "remainder" else f"np.{name}")
        result = _ufunc(name, operands)
        if isinstance(target, np.ndarray) or (is_vector(target) and not target.is_writable):
            _refuse("Writing into this array")
        if is_vector(target):  # NumPy changes an array in place, and replaces a number
            operand(target).replacement = result  # type: ignore[union-attr]
        return result

    def __array_function__(self, function: Any, types: Any, operands: Any, options: Any) -> "Symbol":
        if function is np.sum and len(operands) == 1 and options == {"axis": -1, "keepdims": True}:
            return self._total()
        if function is np.where and len(operands) == 3:
            return apply("where", *operands)
        if function is np.clip and len(operands) == 3 and not options:
            return apply("minimum", apply("maximum", *operands[:2]), operands[2])
        if function is np.dot and not options:
            return _inner_product(*operands)
        if function in (np.sum, np.linalg.norm) and len(operands) == 1 and not options:
            return self.sum() if function is np.sum else np.sqrt((self * self).sum())
        _refuse(f"np.{function.__name__}")

    def _total(self) -> "Symbol":
        return Symbol("sum", (operand(self),), is_vector=False) if self.is_vector else 1.0 * self

    def sum(self, *arguments: Any, **options: Any) -> "Symbol":
        if arguments or options:
            _refuse(".sum with an axis")
        return _path.get().note(self._total(), _WRITE_DOT)

    def dot(self, other: Any) -> "Symbol":
        return _inner_product(self, other)

    def setflags(self, write: bool) -> None:
        self.is_writable = write

    def __getattr__(self, name: str) -> Any:
        raise _NoSuchAttribute(f".{name} cannot be compiled.")

    def __bool__(self) -> bool:
        return _path.get().branch(self)

    def __float__(self) -> float:
        _refuse("math's functions and float()", instead="np.sqrt and the like")

    def __array__(self, *_: Any, **__: Any) -> np.ndarray:
        _refuse("Making an array of a value")

    def __len__(self) -> int:
        _refuse("len")

    def __getitem__(self, _: Any) -> "Symbol":
        _refuse("Indexing")


@soft_threshold.register
def _soft_threshold(x: Symbol, threshold: Any) -> Symbol:
    return apply("soft_threshold", x, threshold)


@over_root.register
def _over_root(size: Symbol, square: Any, floor: Any) -> Symbol:
    return apply("over_root", size, square, floor)


def operand(value: Any) -> Symbol | float:
    if isinstance(value, Symbol):
        return operand(value.replacement) if value.replacement is not None else value
    if not isinstance(value := value[()] if isinstance(value, np.ndarray) else value, Real):
        _refuse(f"A constant of type {type(value).__name__}", instead="numbers")
    return float(value)


def is_vector(value: object) -> bool:
    return isinstance(value, Symbol) and value.is_vector


def _inner_product(a: Any, b: Any) -> Symbol:
    if not (is_vector(a) and is_vector(b)) or (a.is_truth and b.is_truth):
        _refuse("A product of anything but two vectors of numbers")
    return (a * b).sum()


def _ufunc(name: str, operands: tuple[Any, ...]) -> Symbol:
    if name in _REWRITTEN:
        return _REWRITTEN[name](*operands)
    if name == "power" and isinstance(operands[1], Real) and operands[1] in (2, 0.5):
        return apply("sqrt", operands[0]) if operands[1] == 0.5 else _REWRITTEN["square"](operands[0])
    if all(map(_is_truth, operands)):
        if name in _ROOTS_AND_LOGS:
            _refuse(f"np.{name} of a comparison, which has half precision,")
        name = "maximum" if name == "add" else name  # to NumPy, the sum of two truths is their "or"
    return apply(name, *operands)


def _is_truth(value: Any) -> bool:
    return isinstance(value, bool) or (isinstance(value, Symbol) and value.is_truth)


def apply(operation: str, *values: Any) -> Symbol:
    operands = tuple(map(operand, values))
    symbol = Symbol(operation, operands, any(map(is_vector, operands)))
    truths = [_is_truth(value) for value in values[operation == "where" :]]
    symbol.is_truth = operation in _COMPARISONS or (operation in (*_KEEP_TRUTHS, "where") and all(truths))
    return symbol
