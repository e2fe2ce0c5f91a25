"""Gathering tasks' rows into a few files."""

import time
from collections import Counter, defaultdict

import numpy as np

from gtdsweep.store.files import Rows
from gtdsweep.store.record import Kind, Record
from gtdsweep.sweep.model import Group

_FLUSH_SECONDS = 2.0  # the most work that a killed driver loses, beside the tasks in flight


class Collector:
    def __init__(self, record: Record) -> None:
        self._record = record
        self._pending: dict[tuple[Kind, str], list[Rows]] = defaultdict(list)
        self._failures: Counter[tuple[str, str, str]] = Counter()
        self._unsaved_failure = False
        self._flushed_at = time.monotonic()

    @property
    def failures(self) -> list[dict[str, object]]:
        return [
            {"label": label, "env": env, "error": error, "cells": cells}
            for (label, env, error), cells in self._failures.items()
        ]

    def add(self, key: str, rows: Rows, *, as_cells: bool) -> None:
        if as_cells:
            self._pending["cells", key].append(
                {name: column for name, column in rows.items() if column.ndim == 1}
            )
        if "weights" in rows:
            self._pending["curves", key].append(rows)

    def add_failure(self, group: Group, cells: int, error: str) -> None:
        self._failures[group.label, group.problem.env, error] += cells
        self._unsaved_failure = True

    def flush_if_due(self) -> None:
        if time.monotonic() - self._flushed_at > _FLUSH_SECONDS:
            self.flush()

    def flush(self) -> None:
        for (kind, key), parts in list(self._pending.items()):
            self._record.append(
                kind, key, {name: np.concatenate([p[name] for p in parts]) for name in parts[0]}
            )
            del self._pending[kind, key]
        if self._unsaved_failure:
            self._record.save_outcome(self.failures, finished=False)
        self._unsaved_failure, self._flushed_at = False, time.monotonic()
