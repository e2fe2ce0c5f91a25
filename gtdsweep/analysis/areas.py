"""Areas that the store lacks, found by running their cells again. They are kept only in memory."""

from collections.abc import Iterable
from contextlib import suppress
from typing import TYPE_CHECKING

import numpy as np

from gtdsweep.analysis.replay import replay_seconds, replayed
from gtdsweep.core.columns import Rows
from gtdsweep.core.exceptions import InputError
from gtdsweep.core.metric import Metric
from gtdsweep.core.notices import notify, warn
from gtdsweep.core.scores import AREA, Score, score_columns
from gtdsweep.store.cells import Cells
from gtdsweep.sweep.model import Group

if TYPE_CHECKING:
    from gtdsweep.analysis.stored import StoredSweep

_UNANNOUNCED_SECONDS = 5.0
_MOST_UNASKED_SECONDS = 30.0
_REMEDY = "To store it, set `by: area` in the sweep's `select` and submit again."

_Lacking = list[tuple[Group, np.ndarray]]  # each with a mask of its cells


class ReplayedAreas:
    def __init__(self, metrics: Iterable[Metric]) -> None:
        self._worst = {Score(metric, AREA).column: metric.worst for metric in metrics}
        self._rows: dict[str, list[Rows]] = {}  # by the key of their group
        self._unannounced = 0.0  # seconds; a table may ask for one quick group after another
        self._has_warned = False

    def add_to(self, cells: Cells) -> Cells:
        """Fill in the areas that have been found. A cell that diverged needs no replay."""
        if areas := [name for name in cells.kept if name in self._worst]:
            for rows in self._rows.get(cells.group.key, ()):
                cells.add(rows)
            for name in areas:
                cells[name][cells.diverged] = self._worst[name]
        return cells

    def find(self, stored: "StoredSweep", groups: Iterable[Group]) -> None:
        """Replay all that is lacking, however long that takes, or raise an `InputError`."""
        try:
            self._replay(stored, self._lacking(stored, groups))
        except InputError as error:
            raise InputError(f"`area` is not stored, and needs a replay. {error} {_REMEDY}") from error

    def find_where_possible(self, stored: "StoredSweep") -> None:
        """This is for a query, which may not even want the rows that cannot be replayed."""
        reasons = []
        for group in stored.sweep.groups:
            try:
                self.find(stored, [group])
            except InputError as error:
                reasons.append(error)
        if reasons:
            warn(f"Some areas are left blank. {reasons[0]}")

    def find_if_quick(self, stored: "StoredSweep", groups: Iterable[Group]) -> None:
        """This is for a plain read, which must neither wait long nor run the user's code."""
        lacking = self._lacking(stored, groups)
        replayable = [(group, mask) for group, mask in lacking if group.is_built_in]
        with suppress(InputError):  # another version's cells cannot be replayed
            if _seconds(stored, replayable) <= _MOST_UNASKED_SECONDS:
                self._replay(stored, replayable)
                if len(replayable) == len(lacking):
                    return
        if not self._has_warned:
            self._has_warned = True
            warn(
                "Some areas are left blank, because the submit did not store them. To have their cells "
                f"replayed, rank by `area` or name its column in a query. {_REMEDY}"
            )

    def _replay(self, stored: "StoredSweep", lacking: _Lacking) -> None:
        self._unannounced += (seconds := _seconds(stored, lacking))
        if self._unannounced > _UNANNOUNCED_SECONDS:
            count, self._unannounced = sum(mask.sum() for _, mask in lacking), 0.0
            notify(f"Replaying {count:,} cells for their `area` may take {seconds:,.0f} seconds. {_REMEDY}")
        seeds, columns = np.array(stored.sweep.seeds), score_columns(stored.sweep.metrics, [AREA])
        for group, mask in lacking:
            for rows in replayed(group, seeds, mask, stored.registry, scores_area=True):
                kept = {name: rows[name] for name in (*group.axes, "seed", "diverged_at", *columns)}
                self._rows.setdefault(group.key, []).append(kept)

    def _lacking(self, stored: "StoredSweep", groups: Iterable[Group]) -> _Lacking:
        columns, lacking = score_columns(stored.sweep.metrics, [AREA]), []
        for group in groups:
            cells = stored.group_cells(group, columns)
            if (mask := cells.done & np.isnan([cells[name] for name in columns]).any(axis=0)).any():
                lacking.append((group, mask))
        return lacking


def _seconds(stored: "StoredSweep", lacking: _Lacking) -> float:
    metrics = len(stored.sweep.metrics)
    return sum(replay_seconds(group, mask, stored.registry, metrics) for group, mask in lacking)
