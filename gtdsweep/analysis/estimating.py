"""One configuration's runs, as an estimate of its score or of its learning curve."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from gtdsweep.analysis.stored import StoredSweep
from gtdsweep.core.metric import Metric
from gtdsweep.core.scores import Score, band_columns, curve_column, shifts_column
from gtdsweep.store.cells import Cells
from gtdsweep.sweep.model import Group
from gtdsweep.sweep.pools import Pool
from gtdsweep.tuning.estimates import Estimate
from gtdsweep.tuning.pooling import PooledCells, start_scores
from gtdsweep.tuning.statistics import interval


def estimate(stored: StoredSweep, single: Pool, seeds: Sequence[int], score: Score) -> Estimate:
    """Runs that are not stored are replayed."""
    return _estimate(single, score, lambda group, columns: stored.group_runs(group, seeds, columns))


def stored_estimate(stored: StoredSweep, single: Pool, seeds: Sequence[int], score: Score) -> Estimate:
    """It is NaN unless every run is stored, as a winner's are."""
    read = partial(stored.record.read, "curves")
    return _estimate(single, score, lambda group, columns: read(group, seeds, columns, columns))


def curve_interval(
    stored: StoredSweep, runs: PooledCells, metric: Metric
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the mean curve of these runs, and the ends of its 95% interval."""
    mean, low, high = interval(runs[curve_column(metric)][0].T)
    pool, seeds, columns = runs.pool, runs.seeds.tolist(), band_columns(metric)
    if not (estimated := pool.keeping(lambda group: _is_estimated(group, metric))).groups:
        return mean, low, high
    bands = PooledCells(estimated, (stored.group_runs(group, seeds, columns) for group in estimated.groups))
    below, above = (
        bands[each][0].mean(axis=0) * len(estimated.groups) / len(pool.groups) for each in columns
    )
    return mean, mean - np.hypot(mean - low, below), mean + np.hypot(high - mean, above)


def _estimate(single: Pool, score: Score, read: Callable[[Group, list[str]], Cells]) -> Estimate:
    scores = PooledCells(single, (read(group, [score.column]) for group in single.groups))[score.column][0]
    if not (estimated := [each for each in single.groups if _is_estimated(each, score.metric)]):
        return Estimate(scores)
    with np.errstate(all="ignore"):  # runs may be missing, or have diverged
        shifts = [_shifts(partial(read, each), score, single.scales(score.metric)) for each in estimated]
        pooled = np.sum(shifts, axis=(0, 1)) / (len(scores) * len(single.groups))
    return Estimate(scores, pooled, min(each.problem.units for each in estimated))


def _shifts(read: Callable[[list[str]], Cells], score: Score, is_scaled: bool) -> np.ndarray:
    """Return a row for each seed. The error of θ₀ comes from the same data, so it moves too."""
    own, start = shifts_column(*score), shifts_column(score.metric, "start")
    runs = read([score.column, own, start])
    if not is_scaled:
        return runs[own][0]
    scores, at_start = runs[score.column][0][:, None], start_scores(runs, own)
    return (scores + runs[own][0]) / (at_start + runs[start][0]) - scores / at_start


def _is_estimated(group: Group, metric: Metric) -> bool:
    return bool(group.problem.units and metric.needs)
