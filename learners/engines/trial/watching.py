"""One step of a learner on real arrays, with a record of each NumPy operation and the line that did it."""

import dis
import io
import operator
import sys
import traceback
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import redirect_stdout
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from gtdsweep.core.user_code.blame import prints_to_stderr
from gtdsweep.learners.learner import Learner, Quantities

_MOST_OPERATIONS = 20_000
_ABOUT_SHAPE = (np.shape, np.ndim, np.size)


@dataclass(frozen=True, eq=False)
class Operation:
    name: str
    place: str  # the user's file and line, or nothing within our own code
    operands: list[np.ndarray]  # those that are watched
    constants: list[np.ndarray]  # the others, if the operation is arithmetic
    results: list[np.ndarray]
    sources: list["Operation"]

    @property
    def is_finite(self) -> bool:
        return all(np.isfinite(result).all() for result in self.results)


class _Selection(np.ndarray):
    """Entries that a mask picked from all cells at once, which is sound if they are put back in place."""


class Watch:
    """`choices` overrides the first branches that the rule takes, so that a rare path can be watched too."""

    def __init__(self, files: Collection[str], choices: Sequence[bool] = ()) -> None:
        self.operations: list[Operation] = []
        self.branches: list[bool] = []
        self.origins: dict[str, Operation | None] = {}  # of each variable's next value
        self.gave_up = False  # whether the rule ended in a `raise` or a failed `assert` of its own
        self._files, self._choices = files, choices
        self._used: list[Operation | None] = []
        self._tests: list[Operation | None] = []  # behind each branch

    @property
    def is_straight(self) -> bool:
        """Whether the rule would do the same operations whatever its inputs."""
        return not (self._used or self._tests)

    def try_step(self, learner: Learner, *inputs: Quantities) -> None:
        """Watch one step, given its sample, parameters and state, as far as the rule gets."""
        watched = [{name: Watched(self, np.copy(x)[()]) for name, x in each.items()} for each in inputs]
        try:
            with prints_to_stderr(), redirect_stdout(io.StringIO()):
                new = learner.advance(*watched)
        except (Exception, SystemExit) as error:
            # A rule may fail on made-up inputs or on stand-ins, though it works in a real run.
            *_, (frame, _line) = traceback.walk_tb(error.__traceback__)
            is_raise = dis.opname[frame.f_code.co_code[frame.f_lasti]] == "RAISE_VARARGS"
            self.gave_up = is_raise and frame.f_code.co_filename in self._files
        else:
            self.origins = {name: value.origin for name, value in new.items() if isinstance(value, Watched)}

    def that_matter(self, guards: Collection[int] = ()) -> set[Operation]:
        """Return the operations behind the next state, a branch, or a value that left our sight.

        The branches that `guards` numbers do not count.
        """
        tests = [test for i, test in enumerate(self._tests) if i not in guards]
        found, pending = set(), [*self._used, *tests, *self.origins.values()]
        while pending:
            if (operation := pending.pop()) and operation not in found:
                found.add(operation)
                pending += operation.sources
        return found

    def release(self, value: "Watched") -> Any:
        self._used.append(value.origin)
        return value.array

    def branch(self, value: "Watched") -> bool:
        self._tests.append(value.origin)
        truth, count = bool(value.array), len(self.branches)
        self.branches.append(self._choices[count] if count < len(self._choices) else truth)
        return self.branches[-1]

    def call(self, name: str, function: Callable[..., Any], /, *arguments: Any, **options: Any) -> Any:
        if len(self.operations) > _MOST_OPERATIONS:  # an overridden branch may have made a loop endless
            raise OverflowError("The rule takes too many operations to watch.")
        inputs: list[Watched] = []
        is_arithmetic = isinstance(function, np.ufunc) or function in (np.where, np.clip)
        constants = [np.array(x) for x in arguments if is_arithmetic and _is_numeric(x)]
        arguments, options = _bare(arguments, inputs), _bare(options, inputs)
        if is_arithmetic and any(isinstance(x, _Selection) and x.ndim for x in arguments):
            self._used += [each.origin for each in inputs]
            return function(*arguments, **options)
        operands = [np.array(each.array) for each in inputs]
        result = function(*arguments, **options)
        results = [np.array(x) for x in (result if isinstance(result, tuple) else [result]) if _is_numeric(x)]
        sources = [each.origin for each in inputs if each.origin]
        operation = Operation(name, self._place(), operands, constants, results, sources)
        self.operations.append(operation)
        if "out" in options or not isinstance(result, np.ndarray | np.generic | tuple):
            self._used.append(operation)
        return self._watched(result, operation)

    def _watched(self, result: Any, origin: Operation) -> Any:
        if isinstance(result, tuple):
            return getattr(result, "_make", tuple)(self._watched(each, origin) for each in result)
        return Watched(self, result, origin) if isinstance(result, np.ndarray | np.generic) else result

    def _place(self) -> str:
        frame: Any = sys._getframe()
        while frame and frame.f_code.co_filename not in self._files:
            frame = frame.f_back
        return f"{frame.f_code.co_filename}, line {frame.f_lineno}" if frame else ""


class Watched(NDArrayOperatorsMixin):
    """Stands in for an array, and passes all that is done to it through its `Watch`."""

    def __init__(self, watch: Watch, array: Any, origin: Operation | None = None) -> None:
        self.watch, self.array, self.origin = watch, array, origin

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **options: Any) -> Any:
        if method == "__call__":
            return self.watch.call(f"np.{ufunc.__name__}", ufunc, *operands, **options)
        return self.watch.call(f"np.{ufunc.__name__}.{method}", getattr(ufunc, method), *operands, **options)

    def __array_function__(self, function: Any, types: Any, operands: Any, options: Any) -> Any:
        if function in _ABOUT_SHAPE:
            return function(*_bare(operands, []), **options)
        if function in (np.nonzero, np.where) and len(operands) == 1:  # the positions of a mask
            return function(self.watch.release(self))
        function = np.zeros_like if function is np.empty_like else function  # leftovers would differ
        name = f"{function.__module__.replace('numpy', 'np')}.{function.__name__}"
        return self.watch.call(name, function, *operands, **options)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):  # or NumPy would read the memory unwatched
            raise AttributeError(name)
        attribute = getattr(self.array, name)
        if callable(attribute):
            return partial(self.watch.call, f".{name}()", getattr(type(self.array), name), self)
        is_array = isinstance(attribute, np.ndarray | np.generic)
        return self.watch.call(f".{name}", getattr, self, name) if is_array else attribute

    def __getitem__(self, index: Any) -> Any:
        parts = index if isinstance(index, tuple) and index else (index,)
        are_positions = len(parts) > 1 and all(isinstance(part, np.ndarray) for part in parts)
        if are_positions or getattr(parts[0], "dtype", None) == np.bool_:
            return self.watch.release(self)[_bare(index, [])].view(_Selection)
        return self.watch.call("indexing", operator.getitem, self, index)

    def __setitem__(self, index: Any, value: Any) -> None:
        self.watch.call("assignment", operator.setitem, self, index, value)

    def __bool__(self) -> bool:
        return self.watch.branch(self)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.watch.release(self), dtype=dtype, copy=copy)

    def __iter__(self) -> Iterator[Any]:
        return iter(self.watch.release(self))

    def __float__(self) -> float:
        return float(self.watch.release(self))

    def __int__(self) -> int:
        return int(self.watch.release(self))

    def __index__(self) -> int:
        return operator.index(self.watch.release(self))

    def __round__(self, digits: int | None = None) -> Any:
        return round(self.watch.release(self), digits)

    def __len__(self) -> int:
        return len(self.array)

    def __format__(self, style: str) -> str:
        return format(self.array, style)


def _is_numeric(value: object) -> bool:
    return isinstance(value, int | float) or (
        isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biufc"
    )


def _bare(value: Any, found: list[Watched]) -> Any:
    """Return nested arguments with arrays in place of their stand-ins, which are added to `found`."""
    if isinstance(value, Watched):
        found.append(value)
        return value.array
    if type(value) is dict:
        return {key: _bare(each, found) for key, each in value.items()}
    return type(value)(_bare(each, found) for each in value) if type(value) in (list, tuple) else value
