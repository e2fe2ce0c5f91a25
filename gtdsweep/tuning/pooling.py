"""A pool's cells: for each configuration and seed, the mean over the pool's problems."""

from collections.abc import Iterable, Sequence

import numpy as np

from gtdsweep.core.scores import metric_of
from gtdsweep.store.cells import Cells
from gtdsweep.store.record import Record, Shelf
from gtdsweep.sweep.pools import Pool


class PooledCells:
    """It is read as `Cells` is. A cell is done if it is on every problem, and diverged if it did on any."""

    def __init__(self, pool: Pool, parts: Iterable[Cells]) -> None:
        """`parts` has the cells of each of the pool's groups, and only one is held at a time."""
        self.pool = pool
        self.done_by_group: list[np.ndarray] = []
        self._totals: dict[str, np.ndarray] = {}
        diverged: np.ndarray | bool = False
        for cells in parts:
            self.seeds = cells.seeds
            self.done_by_group.append(cells.done)
            diverged = diverged | cells.diverged
            for column in cells.kept:
                is_scaled = pool.scales(metric_of(column))
                values = cells[column] / start_scores(cells, column) if is_scaled else cells[column]
                self._totals[column] = self._totals[column] + values if column in self._totals else values
        self.done: np.ndarray = np.logical_and.reduce(self.done_by_group)
        self.diverged: np.ndarray = diverged & self.done

    def __getitem__(self, column: str) -> np.ndarray:
        count = len(self.done_by_group)
        return self._totals[column] / count if count > 1 else self._totals[column]


def read_pool(
    record: Record,
    shelf: Shelf,
    pool: Pool,
    seeds: Sequence[int],
    required: Sequence[str],
    kept: Sequence[str],
) -> PooledCells:
    return PooledCells(pool, (record.read(shelf, group, seeds, required, kept) for group in pool.groups))


def start_scores(cells: Cells, column: str) -> np.ndarray:
    """Return each seed's error at θ₀, in a shape that divides the column."""
    problem, metric = cells.group.problem, metric_of(column)
    starts = [problem.references_on(seed).start_scores[metric] for seed in cells.seeds.tolist()]
    return np.reshape(starts, (-1, *[1] * (cells[column].ndim - 2)))
