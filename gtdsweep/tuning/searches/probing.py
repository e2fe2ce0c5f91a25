"""Probes: a bounded look at a far wider grid, for an optimum that no neighbour of the winner leads to."""

import math
from collections.abc import Generator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from gtdsweep.core.parameters import Parameter
from gtdsweep.sweep.configurations import Configurations
from gtdsweep.tuning.edges import is_spaced_by_ratio
from gtdsweep.tuning.searches.halving import halving
from gtdsweep.tuning.searches.search import Wanted

_PLANE_PROBES, _SCATTERED_PROBES = 768, 256
_STEP_SIZE_POWERS, _OTHER_POWERS = (2.0, -20, 2), (4.0, -8, 6)  # the base, and the least and greatest power
_POWERS_BEYOND = 4  # past the winner, if that is near an end of those
_SHARES = (0, 0.25, 0.5, 0.75, 0.9, 1)  # of a range with two ends
_GOLDEN = (math.sqrt(5) - 1) / 2

Point = dict[str, float]


def best_probe(
    grid: Configurations, parameters: Mapping[str, Parameter], centre: Point, seeds: int
) -> Generator[Wanted, np.ndarray, tuple[Point, float]]:
    """Return the best configuration that is found outside the grid, and its mean score on all the seeds."""
    axes = grid.free_axes.items()
    wide = grid.extended({name: far_values(parameters[name], axis, centre[name]) for name, axis in axes})
    numbers = _chosen(wide, centre)
    if not len(numbers := numbers[~grid.find(wide.values(numbers))[1]]):
        return centre, math.inf
    rounds = halving(probes := wide.among(numbers), seeds)
    try:
        wanted = next(rounds)
        while True:
            wanted = rounds.send((yield replace(wanted, is_probe=True)))
    except StopIteration as end:
        finalists = end.value
    if not len(finalists):
        return centre, math.inf
    means = (yield Wanted(probes, finalists, seeds, is_probe=True)).mean(axis=1)
    return probes.point(finalists[means.argmin()]), float(means.min())


def far_values(parameter: Parameter, axis: Sequence[float], centre: float) -> tuple[float, ...]:
    """Return the values of a wide axis, rising. A whole number gets none, since it sets a cell's cost."""
    if len(axis) < 2 or parameter.whole or not parameter.is_number:
        return ()
    finite, span = [value for value in axis if value < math.inf], parameter.high - parameter.low
    if is_spaced_by_ratio(parameter, [value for value in finite if value][-3:] or [1.0]):
        base, least, greatest = _STEP_SIZE_POWERS if parameter.name == "alpha" else _OTHER_POWERS
        power = round(math.log(centre, base)) if 0 < centre < math.inf else 0
        powers = range(min(least, power - _POWERS_BEYOND), max(greatest, power + _POWERS_BEYOND) + 1)
        values = [base**each for each in powers]
    elif span < math.inf:
        values = [round(parameter.low + share * span, 12) for share in _SHARES]
    else:
        reaches = [(finite[-1] - finite[0]) * 2**power for power in range(_POWERS_BEYOND)]
        values = [round(x, 12) for reach in reaches for x in (finite[0] - reach, finite[-1] + reach)]
    return tuple(sorted(filter(parameter.allows, values)))


def _chosen(wide: Configurations, centre: Point) -> np.ndarray:
    """The best step size moves with every other parameter, so each is varied together with it."""
    varied = [set(factor) for factor in wide.factors if len(next(iter(factor.values()))) > 1]
    step = next((names for names in varied if "alpha" in names), set[str]())
    parts = [_spread(wide.size, _SCATTERED_PROBES)]
    for names in varied:
        plane = wide.through(centre, names | step)
        parts.append(wide.find(plane.values(_spread(plane.size, _PLANE_PROBES)))[0])
    return np.unique(np.concatenate(parts))


def _spread(size: int, most: int) -> np.ndarray:
    """Return every number below `size`, or at most so many that fall in step with no axis."""
    return np.arange(size) if size <= most else (np.arange(most) * _GOLDEN % 1 * size).astype(np.intp)
