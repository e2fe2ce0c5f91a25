"""Widening: while the winner is still gaining at the end of an axis, extend the axis and search again.

That finds a local optimum. Probes then look far beyond it, and one that beats the winner joins the grid.
"""

import math
from collections.abc import Generator, Mapping, Sequence

import numpy as np

from gtdsweep.core.parameters import Parameter
from gtdsweep.sweep.configurations import Configurations
from gtdsweep.sweep.limits import MAX_GROUP_SCORES
from gtdsweep.tuning.edges import SMALL_GAIN, is_spaced_by_ratio, lines_from_edges
from gtdsweep.tuning.searches.probing import Point, best_probe, far_values
from gtdsweep.tuning.searches.search import Rounds, Search, Wanted, united

_MOST_ROUNDS, _ROUNDS_AFTER_A_FIND = 6, 2
_MOST_PROBINGS = 3
_NO_LOSS = 0.001  # of the score
_VALUES_ADDED = 2

Edges = dict[str, bool]  # for each axis to extend, whether it is at the upper end


def widening(
    search: Search, parameters: Sequence[Parameter], scores_per_cell: int, grid: Configurations, seeds: int
) -> Rounds:
    by_name = {parameter.name: parameter for parameter in parameters}
    finalists, rounds, probings = np.arange(0), 0, 0
    while True:
        finalists = united(grid, finalists, (yield from search(grid, seeds)))
        finalists, edges = yield from _gaining_edges(grid, parameters, finalists, seeds)
        axes, found = grid.free_axes, None
        wider = grid.extended(
            {name: next_values(by_name[name], axes[name], up) for name, up in edges.items() if name in axes}
        )
        if rounds < _MOST_ROUNDS and wider != grid and _fits(wider, seeds * scores_per_cell):
            rounds += 1
        elif probings < _MOST_PROBINGS and (found := (yield from _better(grid, by_name, finalists, seeds))):
            rounds, probings = min(rounds, _MOST_ROUNDS - _ROUNDS_AFTER_A_FIND), probings + 1
            wider = grid.extended({name: _around(by_name[name], axes[name], found[name]) for name in axes})
            if not _fits(wider, seeds * scores_per_cell):
                break
        else:
            break
        kept = grid.values(finalists)
        if found:
            kept = {name: np.append(values, found[name]) for name, values in kept.items()}
        grid, finalists = wider, wider.find(kept)[0]
    return finalists


def _fits(grid: Configurations, scores_per_configuration: int) -> bool:
    return grid.size * scores_per_configuration <= MAX_GROUP_SCORES


def _better(
    grid: Configurations, parameters: Mapping[str, Parameter], finalists: np.ndarray, seeds: int
) -> Generator[Wanted, np.ndarray, Point | None]:
    """Return the best probe, if it gains on the winner."""
    means = (yield Wanted(grid, finalists, seeds)).mean(axis=1)
    best = means.min(initial=math.inf)
    centre = grid.point(finalists[means.argmin()] if best < math.inf else 0)
    found, score = yield from best_probe(grid, parameters, centre, seeds)
    if not score + SMALL_GAIN * abs(score) < best:
        return None
    for name, axis in grid.free_axes.items():  # on a plateau, a new value would only clutter its axis
        if found[name] not in axis:
            nearer = found | {name: centre[name]}
            scores = yield Wanted(grid.at(nearer), np.arange(1), seeds, is_probe=True)
            found = nearer if scores.mean() <= score + _NO_LOSS * abs(score) else found
    return found


def _around(parameter: Parameter, axis: Sequence[float], value: float) -> tuple[float, ...]:
    """A new value brings its neighbours, so that the grid shows that it is the best, or where to go on."""
    if value in axis:
        return ()
    far = sorted({value, *far_values(parameter, axis, value)})
    place = far.index(value)
    return tuple(far[max(0, place - 1) : place + 2])


def _gaining_edges(
    grid: Configurations, parameters: Sequence[Parameter], finalists: np.ndarray, seeds: int
) -> Generator[Wanted, np.ndarray, tuple[np.ndarray, Edges]]:
    """The winner's neighbours show whether it is gaining, so they join the finalists if they were not."""
    while True:
        means = (yield Wanted(grid, finalists, seeds)).mean(axis=1)
        if not np.isfinite(means).any():
            return finalists, {"alpha": False}
        lines = lines_from_edges(grid, parameters, int(finalists[means.argmin()]))
        needed = united(grid, finalists, *(line.configs for line in lines.values()))
        if len(needed) == len(finalists):
            break
        finalists = needed
    return finalists, {
        name: bool(line.values[0] > line.values[1])
        for name, line in lines.items()
        if not line.has_levelled_off(means[np.searchsorted(finalists, line.configs)])
    }


def next_values(parameter: Parameter, axis: Sequence[float], upwards: bool) -> tuple[float, ...]:
    """Continue an axis with the spacing that it has at that end, as far as the parameter's range goes."""
    axis = [value for value in axis if value < math.inf]  # infinity says nothing of the spacing
    outward = axis if upwards else axis[::-1]
    end, before = outward[-1], outward[-2] if len(axis) > 1 else 2 * outward[-1]
    if parameter.open_high:  # such as Adam's β₂, where what matters is the gap to 1
        gap, ratio = parameter.high - end, (parameter.high - end) / (parameter.high - before)
        values = [round(parameter.high - gap * ratio**k, 12) + 0.0 for k in range(1, _VALUES_ADDED + 1)]
    elif is_spaced_by_ratio(parameter, outward[-3:]):
        ratio = end / before
        is_exact = math.frexp(ratio)[0] == 0.5  # powers of two then match those of a range in a sweep file
        values = [_rounded(end * ratio**k, 17 if is_exact else 4) for k in range(1, _VALUES_ADDED + 1)]
    else:
        values = [round(end + (end - before) * k, 12) + 0.0 for k in range(1, _VALUES_ADDED + 1)]
    if parameter.whole:
        values = [float(math.ceil(value) if upwards else math.floor(value)) for value in values]
    inside = {min(max(value, parameter.low), parameter.high) for value in values}
    return tuple(value for value in inside - set(axis) if parameter.allows(value))


def _rounded(value: float, digits: int) -> float:
    return float(f"{value:.{digits}g}")
