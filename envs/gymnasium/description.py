"""Describing a simulator by what can decide its steps, and not by where it lies or what it prints to."""

import os
import threading
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePath
from typing import Any

from gtdsweep.core.user_code.blame import is_users_file
from gtdsweep.core.user_code.inspection.reach import Reach, Route
from gtdsweep.core.user_code.snapshot import WatchedReach

_OUTPUTS = {"_csv", "logging", "rich", "tqdm"}
_LOCKS = type(threading.Lock()), type(threading.RLock())


class SimulatorReach(WatchedReach):
    def _add_instance(self, route: Route, value: Any) -> None:
        is_output = str(type(value).__module__).partition(".")[0] in _OUTPUTS
        if isinstance(value, PurePath):  # as one text, in which its folder can be found
            self._add(route, (type(value), str(value)))
        elif isinstance(value, _LOCKS) or (is_output and not isinstance(value, Iterator)):
            self._add(route, (type(value).__name__, getattr(value, "iterable", None)))  # which a bar may wrap
        else:
            super()._add_instance(route, value)


def home_of(reaches: Iterable[Reach]) -> str:
    """Return the innermost folder that holds all the user's files among these, if there are any."""
    files = [PurePath(file) for each in reaches for file in each.files if is_users_file(file)]
    folders = [file.parent for file in files if file.is_absolute() and os.path.isfile(file)]  # noqa: PTH113
    return os.path.commonpath(folders) if folders else ""


def without_home(description: list[object], home: str, sweeps_folder: Path) -> str:
    """A project keeps its identity when it is moved, though its code names files from `__file__`.

    The way there from the sweep's folder stays, since one sweep may name two copies of a file.
    """
    text = repr(description)
    return text.replace(home, f"<{os.path.relpath(home, sweeps_folder.resolve())}>") if home else text
