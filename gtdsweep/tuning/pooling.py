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
        self._totals: dict[str, dict[int, np.ndarray]] = {}  # for each candidate, by its first configuration
        size = (spans := pool.spans)[-1].stop
        for cells, span in zip(parts, spans, strict=True):
            if not self.done_by_group:
                self.seeds, shape = cells.seeds, (size, len(cells.seeds))
                self.done, self.diverged = np.ones(shape, dtype=bool), np.zeros(shape, dtype=bool)
            self.done_by_group.append(done := cells.done)
            self.done[span] &= done
            self.diverged[span] |= cells.diverged
            for column in cells.kept:
                is_scaled, totals = pool.scales(metric_of(column)), self._totals.setdefault(column, {})
                values = cells[column] / start_scores(cells, column) if is_scaled else cells[column]
                totals[span.start] = totals[span.start] + values if span.start in totals else values
        self.diverged &= self.done

    def __getitem__(self, column: str) -> np.ndarray:
        first, *others = self._totals[column].values()
        total, count = np.concatenate([first, *others]) if others else first, len(self.pool.problems)
        return total / count if count > 1 else total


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
