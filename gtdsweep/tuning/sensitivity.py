"""How much each parameter matters, and how wide its good range is."""

import math
from typing import NamedTuple

import numpy as np

from gtdsweep.core.columns import Rows
from gtdsweep.sweep.configurations import Configurations
from gtdsweep.tuning.ranking import Ranking
from gtdsweep.tuning.surrogate import reaching

_NEAR = 1.1  # times the winner's score
_MOST_BINS = 8


class Sensitivity(NamedTuple):
    parameter: str
    low: float
    high: float
    importance: float
    near_best: float
    choices: str | None  # in place of `low` and `high`, for a parameter whose values are names


def sensitivities(ranking: Ranking, start_score: float) -> list[Sensitivity]:
    """Return one for each parameter that varies, from the configurations that have run.

    Scores are capped at that of θ₀, so that runs on their way to diverging do not swamp the rest.
    """
    grid, configs = ranking.pool.configurations, np.sort(ranking.order)
    values, winner = grid.values(configs), ranking.winner
    # Shares are of the size of the winner's loss, so where that is negative all are raised to make it so.
    best = math.inf if winner is None else ranking.loss[winner]
    lift = 2 * max(0, -best)
    scores, limit, drawn = _on_all_seeds(ranking, lift)[configs], -math.inf, dict[str, np.ndarray]()
    if winner is not None:
        limit = _NEAR * abs(best)
        drawn = _drawn_near(grid, grid.point(winner), values, scores, limit)
    if (cap := ranking.metric.loss(start_score) + lift) == math.inf:
        cap = scores[np.isfinite(scores)].max(initial=0)
    is_near, capped = scores <= limit, np.minimum(scores, cap)
    rows = []
    for parameter in ranking.pool.parameters:
        name, column = parameter.name, values[parameter.name]
        if len(np.unique(column)) > 1:
            near = np.union1d(column[is_near], drawn.get(name, []))
            ends = near[np.isfinite(near)] if name in grid.tuned else near  # null is no end
            low, high = ends[[0, -1]] if len(ends) and not parameter.choices else (math.nan, math.nan)
            importance = _explained_share(capped, _bins(column, is_drawn=name in grid.drawn))
            choices = ", ".join(parameter.choices[int(x)] for x in near) if parameter.choices else None
            rows.append(Sensitivity(name, low, high, importance, float(is_near.mean()), choices))
    return rows


def _on_all_seeds(ranking: Ranking, lift: float) -> np.ndarray:
    """Seeds differ in how hard they are, so a mean over only some is scaled as the leaders' would be."""
    means, winner = ranking.loss + lift, ranking.winner
    if winner is None or not ranking.has_every_seed[winner] or means[winner] <= 0:
        return means
    leaders = ranking.scores[ranking.has_every_seed & (means <= _NEAR * means[winner])]
    by_seed = ranking.metric.loss(leaders.mean(axis=0)) + lift
    short = np.flatnonzero((ranking.seeds > 0) & ~ranking.has_every_seed)
    on_the_same = np.where(np.isnan(ranking.scores[short]), 0, by_seed).sum(axis=1) / ranking.seeds[short]
    means[short] *= by_seed.mean() / np.where(on_the_same > 0, on_the_same, by_seed.mean())
    return means


def _drawn_near(
    grid: Configurations, winner: dict[str, float], values: Rows, scores: np.ndarray, limit: float
) -> Rows:
    """Return each drawn parameter's good values, with the listed ones as the winner has them."""
    alike = ~np.isnan(scores)
    for name in values.keys() - grid.drawn:
        alike &= values[name] == winner[name]
    if not (names := [name for name in grid.drawn if len(np.unique(values[name][alike])) > 1]):
        return {}
    points = np.column_stack([values[name][alike] for name in names])
    marks = reaching(points, scores[alike], limit)
    return {name: points[marks[:, index], index] for index, name in enumerate(names)}


def _bins(values: np.ndarray, is_drawn: bool) -> np.ndarray:
    """Each drawn value is alone, and would explain everything, so those go into bins of equal counts."""
    distinct, ranks = np.unique(values, return_inverse=True)
    count = min(_MOST_BINS, max(2, math.isqrt(len(distinct)))) if is_drawn else len(distinct)
    return ranks * count // len(distinct)


def _explained_share(scores: np.ndarray, bins: np.ndarray) -> float:
    if np.ptp(scores) == 0:
        return 0.0
    means = np.bincount(bins, scores) / np.bincount(bins)
    return float(means[bins].var() / scores.var())
