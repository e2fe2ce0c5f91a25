"""Gathering tasks' rows into a few files."""

import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from gtdsweep.core.columns import Rows
from gtdsweep.store.cells import concatenated
from gtdsweep.store.record import Record, Shelf
from gtdsweep.sweep.model import Group

_FLUSH_SECONDS = 2.0  # the most work that a killed driver loses, beside the tasks in flight
_MOST_HELD_WEIGHTS = 2_000_000  # a file is written and read whole
_WRITERS = 4  # a small file's time goes mostly to waiting for the disk


class Collector:
    def __init__(self, record: Record) -> None:
        self._record = record
        self._pending: dict[tuple[Shelf, int], tuple[Group, list[Rows]]] = {}
        self._failures: Counter[tuple[str, str, str]] = Counter()
        self._unsaved_failure, self._held_weights = False, 0
        self._flushed_at = time.monotonic()

    @property
    def failures(self) -> list[dict[str, object]]:
        return [
            {"label": label, "env": env, "error": error, "cells": cells}
            for (label, env, error), cells in self._failures.items()
        ]

    def add(self, group: Group, rows: Rows, *, as_cells: bool) -> None:
        if as_cells:
            self._hold("cells", group, {name: column for name, column in rows.items() if column.ndim == 1})
        if "weights" in rows:
            self._hold("curves", group, rows)
            self._held_weights += rows["weights"].size
            if self._held_weights > _MOST_HELD_WEIGHTS:
                self.flush()

    def _hold(self, shelf: Shelf, group: Group, rows: Rows) -> None:
        self._pending.setdefault((shelf, id(group)), (group, []))[1].append(rows)

    def add_failure(self, group: Group, cells: int, error: str) -> None:
        self._failures[group.label, group.problem.env, error] += cells
        self._unsaved_failure = True

    def forget_failures(self) -> None:
        self._failures.clear()

    def add_loss(self, group: Group, cells: int) -> None:
        """Account for cells that are still missing after they ran, unless their failure is known."""
        if not any(failure[:2] == (group.label, group.problem.env) for failure in self._failures):
            self.add_failure(group, cells, "They ran, but their rows could not be read back from the store.")

    def flush_if_due(self) -> None:
        if time.monotonic() - self._flushed_at > _FLUSH_SECONDS:
            self.flush()

    def flush(self) -> None:
        with (
            ThreadPoolExecutor(_WRITERS) as writers,
            suppress(RuntimeError),
        ):  # after the main thread has ended
            writers.map(self._write, list(self._pending))
        for key in list(self._pending):  # one that failed raises its error here
            self._write(key)
        if self._unsaved_failure:
            self._record.save_outcome(self.failures, finished=False)
        self._unsaved_failure, self._held_weights, self._flushed_at = False, 0, time.monotonic()

    def _write(self, key: tuple[Shelf, int]) -> None:
        group, parts = self._pending[key]
        self._record.append(key[0], group, concatenated(parts))
        del self._pending[key]
