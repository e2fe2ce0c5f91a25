"""Describing a simulator by what can decide its steps, and not by where it lies or what it prints to."""

import threading
from collections.abc import Iterator
from pathlib import PurePath
from typing import Any

from gtdsweep.core.inspection.reach import Route
from gtdsweep.core.snapshot import WatchedReach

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
