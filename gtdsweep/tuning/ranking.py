"""Ranking a pool's configurations."""

import numpy as np

from gtdsweep.core.scores import Score
from gtdsweep.tuning.edges import edge_parameters, lines_from_edges
from gtdsweep.tuning.pooling import PooledCells
from gtdsweep.tuning.statistics import mean_and_stderr, win_rates


def best_first(losses: np.ndarray, seeds: np.ndarray, diverged: np.ndarray) -> np.ndarray:
    """Order configurations by their mean losses, and their counts of seeds and of diverged seeds.

    One with a diverged seed comes after all without, and one with more seeds before one with fewer.
    Equal scores keep their order, which puts the smaller α first, then κ, and so on.
    """
    return np.lexsort((losses, -seeds, diverged))


class Ranking:
    """`order` lists the configurations that have any cell, the best first."""

    def __init__(self, cells: PooledCells, score: Score) -> None:
        self.pool, self.score, self.metric = cells.pool, score, score.metric
        self.scores = np.where(cells.done, cells[score.column], np.nan)
        # A metric may have no value at weights that are sound, which is no better than diverging.
        self.seeds, self.diverged = (
            cells.done.sum(axis=1),
            (cells.diverged | np.isinf(self.scores)).sum(axis=1),
        )
        self.mean, self.stderr = mean_and_stderr(self.scores)
        self.loss = self.metric.loss(self.mean)
        order = best_first(self.loss, self.seeds, self.diverged)
        self.order = order[self.seeds[order] > 0]

    @property
    def winner(self) -> int | None:
        return int(self.order[0]) if len(self.order) and self.diverged[self.order[0]] == 0 else None

    @property
    def has_every_seed(self) -> np.ndarray:
        return self.seeds == self.scores.shape[1]

    @property
    def lacks_scores(self) -> bool:
        """Whether some cells were stored without this score."""
        return bool(np.count_nonzero(~np.isnan(self.scores)) < self.seeds.sum())

    def p_best(self) -> np.ndarray:
        """Return each configuration's. It is NaN for any that lacks a seed, or if there is only one."""
        rates = np.full(len(self.mean), np.nan)
        if self.winner is not None and self.has_every_seed[self.winner] and self.scores.shape[1] > 1:
            eligible = self.order[np.isfinite(self.scores[self.order]).all(axis=1)]
            rates[self.has_every_seed] = 0
            rates[eligible] = win_rates(self.metric.loss(self.scores[eligible]))
        return rates

    def edges(self, configs: np.ndarray, only_gaining: bool) -> list[list[str]]:
        """For each configuration, list the parameters at which it is at an end of the grid that was tuned."""
        grid, parameters = self.pool.configurations, self.pool.parameters
        edges = edge_parameters(self.pool.whole, parameters, grid.values(configs))
        losses = np.where(self.has_every_seed, self.loss, np.nan)
        for config, names in zip(configs, edges, strict=True):
            for name, line in (
                lines_from_edges(grid, parameters, config).items() if only_gaining and names else ()
            ):
                if name in names and line.has_levelled_off(losses[line.configs]):
                    names.remove(name)
        return edges
