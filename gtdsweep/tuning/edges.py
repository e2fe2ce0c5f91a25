"""Whether a configuration sits at the end of an axis, and whether going further would gain anything."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gtdsweep.core.columns import Rows
from gtdsweep.core.parameters import Parameter
from gtdsweep.sweep.configurations import Configurations

SMALL_GAIN = 0.005  # of the loss


def edge_parameters(grid: Configurations, parameters: Sequence[Parameter], rows: Rows) -> list[list[str]]:
    """For each row, list the parameters at an end of their axis, unless their range ends there too.

    Combinations that are listed outright have no axes, and so no edges. Nor has a flag, a name, or a
    parameter that has no effect in the row.
    """
    axes, edges = grid.free_axes | {name: grid.axes[name] for name in grid.drawn}, {}
    axes |= {name: tuple(filter(math.isfinite, grid.axes[name])) for name in grid.tuned}  # null is no end
    for parameter in parameters:
        axis, values = axes.get(parameter.name, ()), rows[parameter.name]
        if len(axis) > 1 and parameter.is_number:
            is_inside = (values > parameter.low) & (values < parameter.high)
            for choice in (each for each in parameters if each.choices):
                is_inside &= ~np.isin(choice.choices, parameter.ignored_by)[rows[choice.name].astype(int)]
            edges[parameter.name] = is_inside & ((values == axis[0]) | (values == axis[-1]))
    count = len(next(iter(rows.values())))
    return [[name for name, is_edge in edges.items() if is_edge[row]] for row in range(count)]


def is_scale(parameter: Parameter) -> bool:
    """Whether it is a step size or a penalty, whose values are compared by ratio."""
    return parameter.name == "alpha" or (parameter.low == 0 and parameter.high == math.inf)


def is_spaced_by_ratio(parameter: Parameter, last: Sequence[float]) -> bool:
    """Step sizes and penalties are, and so is any axis whose values have a constant ratio."""
    if min(last[-2:]) <= 0:
        return False
    is_geometric = len(last) == 3 and math.isclose(last[0] * last[2], last[1] ** 2, rel_tol=1e-3)
    is_even = len(last) == 3 and math.isclose(last[0] + last[2], 2 * last[1])
    return is_scale(parameter) or (is_geometric and not is_even)


@dataclass(frozen=True, eq=False)
class Line:
    """A configuration at an end of an axis, and the two next to it along that axis, from the end inward."""

    parameter: Parameter
    values: np.ndarray
    configs: np.ndarray

    def has_levelled_off(self, losses: np.ndarray) -> bool:
        """Far too small a step size is flat too, but its gains are growing."""
        if len(losses) < 3 or not np.isfinite(losses[:2]).all():
            return False
        last_gain, gain_before = np.diff(losses)
        if is_scale(self.parameter) and self.values.min() > 0:
            # From 2 to 3 is a shorter step than from 1 to 2, so it is not expected to gain as much.
            last_step, step_before = np.diff(np.log(self.values))
            gain_before *= min(1, last_step / step_before)
        return bool(last_gain == 0 or (last_gain < SMALL_GAIN * abs(losses[0]) and last_gain < gain_before))


def lines_from_edges(grid: Configurations, parameters: Sequence[Parameter], config: int) -> dict[str, Line]:
    """Return a line for each free axis that a configuration ends."""
    by_name = {parameter.name: parameter for parameter in parameters}
    values = grid.point(config)
    axes, lines = grid.free_axes, {}
    for name in edge_parameters(grid, parameters, grid.values([config]))[0]:
        if axis := axes.get(name):
            inward = np.array((axis if values[name] == axis[0] else axis[::-1])[:3])
            rows = {other: np.full(len(inward), value) for other, value in values.items()}
            lines[name] = Line(by_name[name], inward, grid.find(rows | {name: inward})[0])
    return lines
