"""Stamping each module as it is imported, so that a later edit of its file can be told from an earlier one.

Python keeps no such record. This file is loaded with `gtdsweep` itself, so it imports little.
"""

import os
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from importlib.machinery import ModuleSpec, PathFinder

Stamp = tuple[int, ...]


def stamp(path: "str | os.PathLike[str]") -> Stamp:
    """Return something that any edit of a file changes. It starts with the time of the last one."""
    found = os.stat(path)  # noqa: PTH116
    return found.st_ctime_ns, found.st_mtime_ns, found.st_size, found.st_ino


def stamped(spec: ModuleSpec | None) -> tuple[int, Stamp] | None:
    """Return when a module was imported, and its file's stamp then, if that was after `start`."""
    return getattr(spec, "_gtdsweep_stamp", None)


def start() -> None:
    if PathFinder in sys.meta_path and StampingFinder not in sys.meta_path:
        sys.meta_path.insert(sys.meta_path.index(PathFinder), StampingFinder)


class StampingFinder:
    """It stands just before Python's own finder, and finds what that would."""

    @staticmethod
    def find_spec(name: str, path: Sequence[str] | None = None, target: object = None) -> ModuleSpec | None:
        if (spec := PathFinder.find_spec(name, path)) and spec.origin:
            with suppress(OSError):  # as in a zip file
                vars(spec)["_gtdsweep_stamp"] = time.time_ns(), stamp(spec.origin)
        return spec
