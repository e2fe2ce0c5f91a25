"""Copies of an environment, which share its large parts for as long as no step changes those."""

import copy
import pickle
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from gtdsweep.envs.gymnasium.parts import Path, is_bulk, layers, parts

_LARGE_ARRAY_BYTES = 2**16
_SPACES = "action_space", "observation_space", "_action_space", "_observation_space"
_CHECKED_BYTES = 200_000  # of each shared part, for each state on average


class StartOver(Exception):
    """A shortcut has proved unsound and been given up, so the work that took it must be done again."""


@dataclass
class _Watched:
    value: Any
    checksum: int
    size: int
    credit: int  # it is checked again when this reaches its size


class Copier:
    """Arrays are lent as views that cannot be written. `np.add.at` ignores that, so all is watched too."""

    def __init__(self) -> None:
        self._owned: set[Path] = set()  # what each copy needs for itself
        self._watched: dict[Path, _Watched] = {}
        self._array_sizes: dict[Path, int] = {}
        self._lent: dict[int, Any] = {}

    @contextmanager
    def lending(self, env: Any) -> Iterator[None]:
        """Copies are made and used within this. It raises `StartOver` if they change what they share."""
        self._lend(env)
        try:
            yield
        except Exception as error:
            self.check()
            if self._array_sizes and is_refused_write(error):
                # The error does not say which array it was, and the smallest is the cheapest guess.
                self._own([min(self._array_sizes, key=self._array_sizes.__getitem__)])
            raise
        self._check([path for path, each in self._watched.items() if each.credit >= each.size])

    def copy(self, thing: Any) -> Any:
        return copy.deepcopy(thing, dict(self._lent))

    def check(self) -> None:
        """Raise `StartOver` if a shared part has changed since it was last checked."""
        self._check([path for path, each in self._watched.items() if each.credit])

    def _lend(self, env: Any) -> None:
        described = [vars(layer).get(name) for layer in layers(env) for name in ("spec", "_cached_spec")]
        spaces = (vars(layer).get(name) for layer in layers(env) for name in _SPACES)
        described += [each for each in spaces if getattr(each, "_np_random", None) is None]
        self._lent, self._array_sizes = {id(each): each for each in [*described, env.observation_space]}, {}
        for path, _, value in parts(env, scalars=False):
            is_array = isinstance(value, np.ndarray) and not value.dtype.hasobject
            is_large = value.nbytes >= _LARGE_ARRAY_BYTES if is_array else is_bulk(value)
            if is_large and path not in self._owned and self._watch(path, value):
                self._lent[id(value)] = lent = value.view() if is_array else value
                if is_array:
                    lent.flags.writeable, self._array_sizes[path] = False, value.nbytes

    def _watch(self, path: Path, value: Any) -> bool:
        if (known := self._watched.get(path)) and known.value is value:
            known.credit += _CHECKED_BYTES
            return True
        self._check([path] if known and known.credit else [])
        try:
            checksum, size = _checksum(value)
        except Exception:  # each class declines in its own way
            self._owned.add(path)
            return False
        self._watched[path] = _Watched(value, checksum, size, credit=_CHECKED_BYTES)
        return True

    def _check(self, paths: list[Path]) -> None:
        watched = {path: self._watched[path] for path in paths}
        if changed := [path for path, each in watched.items() if _checksum(each.value)[0] != each.checksum]:
            self._own(changed)
        for each in watched.values():
            each.credit = 0

    def _own(self, paths: list[Path]) -> None:
        self._owned.update(paths)
        self._watched.clear()
        raise StartOver


def is_refused_write(error: Exception) -> bool:
    """Whether NumPy, numba or Cython declined to write to a lent array."""
    return bool(re.search("read-?only|write?able", f"{error} {error.__cause__}"))


def _checksum(value: Any) -> tuple[int, int]:
    """Return a checksum of its contents, and their size in bytes."""
    buffers: list[pickle.PickleBuffer] = []
    pieces: list[Any] = [pickle.dumps(value, 5, buffer_callback=buffers.append)]
    pieces += [each.raw() for each in buffers]
    return hash(tuple(map(zlib.crc32, pieces))), sum(map(len, pieces))
