"""All that an environment holds, at any depth."""

import gc
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from itertools import islice
from types import CellType, CodeType, FunctionType, MemberDescriptorType, ModuleType
from typing import Any, NamedTuple

import numpy as np

from gtdsweep.core.user_code.blame import is_users_file

Path = tuple[Any, ...]  # of attributes, keys and indices

_PLAIN = (int, float, complex, str, bytes, type(None), np.generic, np.ndarray)
_UNSHARED = (*_PLAIN, tuple)  # whether two of these are one object is an accident
_CONTAINERS = (list, tuple, dict, set, frozenset, deque)
_CODE = (FunctionType, type, ModuleType)
_CLOSED = {"numpy", "pandas", "numba", "ctypes", "logging", "threading", "matplotlib"}  # to the search
_FEW_ITEMS, _MOST_NAMES = 32, 1000


class Part(NamedTuple):
    path: Path
    holder: Any
    value: Any

    def replace_with(self, value: Any) -> None:
        """This raises where the holder cannot be changed."""
        if isinstance(self.holder, dict | list | deque):
            self.holder[self.path[-1]] = value
        else:
            setattr(
                self.holder, "cell_contents" if isinstance(self.holder, CellType) else self.path[-1], value
            )


def parts(root: Any, *, through_code: bool = False, scalars: bool = True) -> list[Part]:
    """`through_code` also looks in closures, in iterators, and in the user's classes and modules."""
    passed = set() if scalars else {int, float, bool, str, type(None)}
    found, seen = [Part((), None, root)], {id(root)}
    for path, _, value in found:  # the list grows as parts are met
        if is_data(value):
            continue
        for holder, key, inner in _inside(value, through_code):
            if type(inner) not in passed and (id(inner) not in seen or isinstance(inner, _UNSHARED)):
                seen.add(id(inner))
                found.append(Part((*path, key), holder, inner))
    return found


def is_data(value: Any) -> bool:
    return isinstance(value, _PLAIN) or is_bulk(value)


def is_bulk(value: Any) -> bool:
    """Whether it is a data frame, or a long container of plain data, and so is treated as one part."""
    if not isinstance(value, _CONTAINERS):
        return type(value).__name__ in ("DataFrame", "Series")
    if len(value) <= _FEW_ITEMS:
        return False
    has_names = isinstance(value, dict) and isinstance(next(iter(value)), str) and len(value) <= _MOST_NAMES
    return not has_names and _looks_plain(value)


def _looks_plain(value: Any, depth: int = 6) -> bool:
    if not (depth and isinstance(value, _CONTAINERS)):
        return isinstance(value, _PLAIN)
    items = value.values() if isinstance(value, dict) else value
    return all(_looks_plain(each, depth - 1) for each in islice(items, 4))


def _inside(value: Any, through_code: bool) -> Iterator[tuple[Any, Any, Any]]:
    """Yield the holder, the key and the value of each thing that it holds."""
    kind: type = type(value)
    if isinstance(value, dict):
        yield from _entries(value, value)
    elif isinstance(value, list | tuple | deque):
        yield from ((value, index, each) for index, each in enumerate(value))
    elif isinstance(value, _CODE):
        yield from _in_code(value) if through_code else ()
    elif _is_open(kind):
        names = _attribute(value, "__dict__")
        names = names if isinstance(names, dict) else {}
        yield from _entries(names, names)
        yield from ((value, name, _attribute(value, name)) for name in _slots(kind))
        if through_code and names:
            yield None, "__class__", kind
        elif through_code:
            yield from ((None, index, each) for index, each in enumerate(gc.get_referents(value)))


@lru_cache(1000)
def _is_open(kind: type) -> bool:
    package = str(getattr(kind, "__module__", "")).partition(".")[0]  # SWIG's types have none
    return package not in _CLOSED and kind.__name__ != "EnvSpec"


def _attribute(value: Any, name: str) -> Any:
    """A class's own `__getattr__` is passed over, since it may answer to any name."""
    try:
        return object.__getattribute__(value, name)
    except (AttributeError, TypeError):
        return None


def _in_code(code: Any) -> Iterator[tuple[Any, Any, Any]]:
    if isinstance(code, FunctionType):
        for name, cell in zip(code.__code__.co_freevars, code.__closure__ or (), strict=True):
            yield from ((cell, name, each) for each in gc.get_referents(cell))
        if is_users_file(code.__code__.co_filename):
            yield None, "__defaults__", (code.__defaults__, code.__kwdefaults__)
            yield from _entries(code.__globals__, _names(code.__code__))
    elif isinstance(code, type):
        for each in _users_classes(code):
            yield from ((each, name, inner) for name, inner in vars(each).items())
    elif (file := getattr(code, "__file__", None)) and is_users_file(file):
        yield from _entries(vars(code), [name for name in vars(code) if not name.startswith("__")])


def _entries(holder: Mapping[Any, Any], keys: Iterable[Any]) -> list[tuple[Any, Any, Any]]:
    return [(holder, key, holder[key]) for key in keys if key in holder]


@lru_cache(1000)
def _names(code: CodeType) -> list[str]:
    inner = (name for each in code.co_consts if isinstance(each, CodeType) for name in _names(each))
    return list(dict.fromkeys([*code.co_names, *inner]))


@lru_cache(100)
def _users_classes(kind: type) -> list[type]:
    def has_users_code(each: type) -> bool:
        functions = (inner for inner in vars(each).values() if isinstance(inner, FunctionType))
        return any(is_users_file(file := f.__code__.co_filename) and file != "<string>" for f in functions)

    return list(filter(has_users_code, kind.__mro__))


@lru_cache(100)
def _slots(kind: type) -> list[str]:
    members = (item for each in kind.__mro__ if "__slots__" in vars(each) for item in vars(each).items())
    return [name for name, member in members if isinstance(member, MemberDescriptorType)]


def name_of(path: Path) -> str:
    """Return the last name on the way to a part, which is the one that its author knows it by."""
    return next((key for key in reversed(path) if isinstance(key, str) and not key.startswith("__")), "")


def differences(original: Any, twin: Any) -> set[Path]:
    """Return where the numbers and texts that they hold differ. A class may leave some out of its copies."""
    first, second = (
        {path: value for path, _, value in parts(each) if is_data(value)} for each in (original, twin)
    )
    return {path for path, value in first.items() if not _are_equal(value, second.get(path))}


def _are_equal(first: Any, second: Any) -> bool:
    if isinstance(first, np.ndarray) and isinstance(second, np.ndarray) and not first.dtype.hasobject:
        if np.may_share_memory(first, second) or np.array_equal(first, second):
            return True
        return first.dtype.kind == "f" and np.array_equal(first, second, equal_nan=True)  # which is slow
    if is_bulk(first) or isinstance(first, np.ndarray):  # their items may have no equality
        return hasattr(second, "__len__") and (first is second or _sketch(first) == _sketch(second))
    return isinstance(second, _PLAIN) and repr(first) == repr(second)


def _sketch(items: Any) -> list[str]:
    values = items.values() if isinstance(items, dict) else items
    return sorted(repr(each) for each in values if isinstance(each, _PLAIN))


def layers(env: Any) -> Iterator[Any]:
    """Yield each wrapper, and last the environment inside them."""
    while env is not env.unwrapped:
        yield env
        env = env.env
    yield env
