"""The numbers for figures of the error over a grid: `sensitivity` and `heatmap`."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from gtdsweep.analysis.winners import by_problem
from gtdsweep.core.columns import Rows
from gtdsweep.core.exceptions import InputError, suggest
from gtdsweep.core.spelling import canonical_name
from gtdsweep.figures.chart import Chart, Heatmap, Lines, Panel, Series
from gtdsweep.figures.titles import symbol
from gtdsweep.figures.view import View
from gtdsweep.sweep.pools import Pool
from gtdsweep.tuning.statistics import interval

_AT_THEIR_BEST = "with the other parameters at their best for each point"
_MOST_LISTED_VALUES = 12


class _Landscape(NamedTuple):
    """The best configuration at each combination of some parameters' values that has run, the best first."""

    values: Rows
    scores: np.ndarray  # a row for each combination, and a column for each seed
    lacks_seeds: np.ndarray
    errors: np.ndarray  # the means that chose them


def sensitivity(view: View) -> Chart:
    pools = view.pools()
    x = _parameter(view.x, pools) or _default(pools, "alpha", view.hue)
    if x and x == view.hue:
        raise InputError(f"{x} cannot be both the x axis and the hue.")
    if x is None:
        raise InputError("A sensitivity figure needs a learner with a parameter.")
    panels, lacks_seeds, names = [], False, _names(pools, x)
    for rivals in view.panels(pools):
        zero_score = view.zero_score(rivals, view.results.sweep.seeds)
        panel = rivals.panel(Lines, zero_score=zero_score, names=tuple(names.values()))
        for name, pool in rivals.lines.items():
            landscape = _landscape(view, pool, [x] if x in pool.axes else [])
            lacks_seeds |= bool(landscape.lacks_seeds.any())
            mean = interval(landscape.scores)[0]
            if not np.isfinite(mean).any():
                panel.notes[name] = "diverged" if len(mean) else "not run"
            if x in pool.axes:
                panel.series.append(_series(name, pool, x, landscape, names))
            elif np.isfinite(mean).any():
                panel.levels[name] = float(mean[0])
                panel.title += f"\n{name} has only some of its seeds" * int(landscape.lacks_seeds[0])
        panels.append(panel)
    caption = f"The {view.quantity} on the tuning seeds against {symbol(x)}, {_AT_THEIR_BEST}."
    if any(series.is_scattered for panel in panels for series in panel.series):
        caption += " Where values are sampled, a line follows the best points along the axis."
    return _chart(view, "sensitivity", panels, x, caption, lacks_seeds)


def heatmap(view: View) -> Chart:
    pools = view.pools()
    x, y = _parameter(view.x, pools), _parameter(view.y, pools)
    if x and x == y:
        raise InputError(f"A heat map needs two different parameters, not {x} twice.")
    pools = [pool for pool in pools if {x, y} - {None} <= pool.axes.keys()]
    if not pools:
        raise InputError(f"No learner here has both {x} and {y}.")
    panels = []
    for members in by_problem(view.bounded(pools)).values():
        rivals = [_heatmap(view, pool, *_heatmap_axes(pool, x, y)) for pool in members]
        scores = [each.scores for each in rivals]
        limits = _colour_limits(scores, members[0].zero_score(view.metric, view.results.sweep.seeds))
        if limits and view.is_count:
            limits = 0, max(problem.width for problem in members[0].problems)
        panels += [replace(each, limits=limits) for each in rivals]
    caption = f"The mean {view.quantity} on the tuning seeds over two parameters, {_AT_THEIR_BEST}."
    if any(not any(each.is_scattered) and np.isnan(each.grid).any() for each in panels):
        caption += " A blank square has not been run."
    return _chart(view, "heatmap", panels, "", caption, any(each.lacks_seeds.any() for each in panels))


def _chart(view: View, kind: Any, panels: Sequence[Panel], x: str, caption: str, lacks_seeds: bool) -> Chart:
    seeds = len(view.results.sweep.seeds)
    caption += f" A small dot marks a point that rests on fewer than the {seeds} seeds." * lacks_seeds
    return Chart(kind, panels, symbol(x), view.score_name, caption, view.labels, seeds, x_column=x)


def _series(name: str, pool: Pool, x: str, landscape: _Landscape, names: dict[float, str]) -> Series:
    axis = np.array(pool.axes[x])
    points = np.searchsorted(axis, landscape.values[x])
    scores, lacks_seeds = np.full((len(axis), landscape.scores.shape[1]), np.nan), np.zeros(len(axis), bool)
    scores[points], lacks_seeds[points] = landscape.scores, landscape.lacks_seeds
    errors = np.full(len(axis), np.nan)
    errors[points] = landscape.errors
    places = np.searchsorted(list(names), axis) if names else axis
    return Series(name, places, *interval(scores), lacks_seeds, _is_scattered(pool, x), errors)


def _heatmap(view: View, pool: Pool, x: str, y: str) -> Heatmap:
    values, scores, lacks_seeds, _ = _landscape(view, pool, [name for name in (x, y) if name])
    (alone,) = view.panels([pool])
    return Heatmap(
        alone.title,
        learner=pool.label,
        columns=alone.columns,
        parameters=(x, y),
        x=values.get(x, np.zeros(len(scores))),
        y=values.get(y, np.zeros(len(scores))),
        scores=interval(scores)[0],
        lacks_seeds=lacks_seeds,
        axes=(pool.axes.get(x, ()), pool.axes.get(y, ())),
        is_scattered=(_is_scattered(pool, x), _is_scattered(pool, y)),
        limits=None,
        names=(tuple(_names([pool], x).values()), tuple(_names([pool], y).values())),
    )


def _names(pools: list[Pool], parameter: str) -> dict[float, str]:
    """Name a parameter's rising values, if they are choices or one is infinite, so that no scale fits."""
    owners = [pool for pool in pools if parameter in pool.axes]
    values = sorted({value for pool in owners for value in pool.axes[parameter]})
    if math.inf in values:
        infinite = "none" if parameter in owners[0].tuned_names else "no limit"
        return {value: infinite if value == math.inf else f"{value:g}" for value in values}
    choices = owners[0].parameter(parameter).choices if owners else ()
    return {value: choices[int(value)] for value in values if choices}


def _is_scattered(pool: Pool, name: str) -> bool:
    """A long list of combinations is drawn as a sample is."""
    grid = pool.configurations
    axis, most = grid.axes.get(name, ()), 1 if name in grid.drawn else _MOST_LISTED_VALUES
    return name not in (*grid.free_axes, *grid.tuned) and len(axis) > most and math.inf not in axis


def _parameter(name: str | None, pools: list[Pool]) -> str | None:
    if name is None:
        return None
    known = {each.lower(): each for pool in pools for each in pool.axes}
    if canonical_name(name) not in known:
        raise InputError(f"No learner here has a parameter {name!r}. {suggest(name, known.values())}")
    return known[canonical_name(name)]


def _default(pools: list[Pool], usual: str, taken: str | None = None) -> str | None:
    """Return the usual parameter, or failing that the one with the most values."""
    sizes = {name: len(axis) for pool in pools for name, axis in pool.axes.items() if name != taken}
    return usual if usual in sizes else max(sizes, key=sizes.__getitem__, default=None)


def _heatmap_axes(pool: Pool, x: str | None, y: str | None) -> tuple[str, str]:
    """An axis is "" where the learner has no parameter left for it."""
    x = x or _default([pool], "kappa" if y == "alpha" else "alpha", y)
    y = y or _default([pool], "alpha" if x == "kappa" else "kappa", x)
    return x or "", y or ""


def _landscape(view: View, pool: Pool, names: list[str]) -> _Landscape:
    ranking = view.results.ranking(pool, view.results.chooser(view.score))
    values = pool.configurations.values(ranking.order)
    point = np.zeros(len(ranking.order), dtype=int)
    for name in names:
        point = point * len(pool.axes[name]) + np.searchsorted(pool.axes[name], values[name])
    firsts = np.sort(np.unique(point, return_index=True)[1])
    configs = ranking.order[firsts]
    # More seeds could not undo a divergence.
    lacks_seeds = ~ranking.has_every_seed[configs] & (ranking.diverged[configs] == 0)
    shown = view.results.ranking(pool, view.score) if view.is_count else ranking
    at_points = {name: values[name][firsts] for name in names}
    return _Landscape(at_points, shown.scores[configs], lacks_seeds, ranking.mean[configs])


def _colour_limits(means: list[np.ndarray], zero_score: float) -> tuple[float, float] | None:
    """The scale ends at the error of θ = 0, so that runs on their way to diverging do not swamp it."""
    values = np.concatenate(means)
    values = values[np.isfinite(values)]
    if not len(values):
        return None
    least = float(values.min())
    if zero_score > 1.01 * least:
        ceiling = zero_score
    elif zero_score > 0:  # nothing beat θ = 0
        ceiling = 3 * least
    else:
        ceiling = min(1000 * least, 2 * float(np.median(values))) or np.inf
    return least, float(min(values.max(), ceiling))
