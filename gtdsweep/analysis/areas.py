"""Areas that the store lacks, found by running their cells again. They are kept only in memory."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np

from gtdsweep.analysis.replay import replay_seconds, replayed
from gtdsweep.core.columns import Rows
from gtdsweep.core.exceptions import InputError
from gtdsweep.core.notices import notify, warn
from gtdsweep.core.scores import AREA, is_area, score_columns
from gtdsweep.store.cells import Cells
from gtdsweep.sweep.model import Group

if TYPE_CHECKING:
    from gtdsweep.analysis.reading import Reading

_UNANNOUNCED_SECONDS = 5.0
_MOST_UNASKED_SECONDS = 300.0
_REMEDY = "To store it, set `by: area` in the sweep's `select` and submit again."


class ReplayedAreas:
    def __init__(self) -> None:
        self._rows: dict[str, list[Rows]] = {}  # by the key of their group
        self._unannounced = 0.0  # seconds; a table may ask for one quick group after another

    def add_to(self, cells: Cells) -> Cells:
        """Fill in the areas that have been found. A cell that diverged needs no replay."""
        if areas := [name for name in cells.kept if is_area(name)]:
            for rows in self._rows.get(cells.group.key, ()):
                cells.add(rows)
            for name in areas:
                cells[name][cells.diverged] = np.inf
        return cells

    def find(self, reading: "Reading", groups: Iterable[Group]) -> None:
        """Replay all that is lacking, however long that takes, or raise an `InputError`."""
        if reason := self._replay(reading, groups, np.inf):
            raise InputError(reason)

    def find_if_quick(self, reading: "Reading", groups: Iterable[Group]) -> None:
        """This is for a table that has `area` among its other scores, and is of use without it."""
        if AREA in reading.sweep.summaries and (
            reason := self._replay(reading, groups, _MOST_UNASKED_SECONDS)
        ):
            warn(f"Some areas are left blank. {reason}")

    def _replay(self, reading: "Reading", groups: Iterable[Group], most_seconds: float) -> str | None:
        """Return the reason why some areas are still lacking, if they are."""
        lacking = [(group, mask) for group in groups if (mask := self._lacking(reading, group)).any()]
        seconds, errors, metrics = 0.0, list[InputError](), len(reading.sweep.metrics)
        for group, mask in lacking:
            try:
                seconds += replay_seconds(group, mask, reading.materials, metrics)
            except InputError as error:
                errors.append(error)
        count = sum(mask.sum() for _, mask in lacking)
        cost = f"`area` is not stored for {count:,} cells, whose replay may take {seconds:,.0f} seconds."
        if seconds > most_seconds:
            return f"{cost} Narrow the table with a filter, or rank by `area`. {_REMEDY}"
        self._unannounced += seconds
        if self._unannounced > _UNANNOUNCED_SECONDS:
            notify(f"{cost} {_REMEDY}")
            self._unannounced = 0.0
        for group, mask in lacking:
            try:
                self._keep(reading, group, mask)
            except InputError as error:
                errors.append(error)
        return f"`area` is not stored, and needs a replay. {errors[0]} {_REMEDY}" if errors else None

    def _lacking(self, reading: "Reading", group: Group) -> np.ndarray:
        sweep = reading.sweep
        if group.has_old_areas:  # a right one must not stand beside them
            return np.zeros(0, dtype=bool)
        cells = reading.group_cells(group, score_columns(sweep.metrics, [AREA]))
        return cells.done & np.logical_or.reduce([np.isnan(cells[name]) for name in cells.kept])

    def _keep(self, reading: "Reading", group: Group, mask: np.ndarray) -> None:
        kept = [*group.axes, "seed", "diverged_at", *score_columns(reading.sweep.metrics, [AREA])]
        for rows in replayed(group, np.array(reading.sweep.seeds), mask, reading.materials, scores_area=True):
            self._rows.setdefault(group.key, []).append({name: rows[name] for name in kept})
