"""The score against one parameter. A learner that lacks it is a level line."""

import math
from dataclasses import dataclass, field
from itertools import chain, pairwise
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from gtdsweep.core.exceptions import InputError
from gtdsweep.core.scores import companions
from gtdsweep.figures import landscape as grid
from gtdsweep.figures.chart import Chart
from gtdsweep.figures.lines import Lines, Series, drawable
from gtdsweep.figures.looks import DOT, GREY, Look, Palette
from gtdsweep.figures.scales import finite, has_uneven_steps, is_spaced_by_ratio, name_ticks, scale_axis
from gtdsweep.figures.titles import symbol
from gtdsweep.figures.view import View
from gtdsweep.sweep.model import Sweep
from gtdsweep.tuning.statistics import interval

_FEWER_SEEDS = DOT | {"color": GREY, "marker": ".", "markersize": 6.5, "alpha": 0.55}
_MOST_STRETCHES = 10


def in_report(sweep: Sweep) -> list[dict[str, str]]:
    """A count, such as that of non-zero weights, is shown against the threshold η."""
    figures = [{"x": name} for name in dict.fromkeys(chain(*grid.varied_parameters(sweep)))]
    if {"x": "eta"} in figures:
        figures += [{"x": "eta", "metric": metric.name, "by": by} for metric, by in companions(sweep.metrics)]
    return figures


def chart(view: View, x: str | None = None) -> Chart:
    pools = view.pools()
    x = grid.parameter_named(x, pools) or grid.default_parameter(pools, "alpha", view.hue)
    if x is None:
        raise InputError("A sensitivity figure needs a learner with a parameter.")
    if x == view.hue:
        raise InputError(f"{x} cannot be both the x axis and the hue.")
    panels, lacks_seeds, names = [], False, grid.value_names(pools, x)
    for rivals in view.panels(pools):
        zero = view.zero_score(rivals, view.sweep.seeds)
        panel = rivals.panel(
            Sensitivity, xlabel=symbol(x), x_column=x, zero_score=zero, names=[*names.values()]
        )
        for name, pool in rivals.lines.items():
            found = grid.landscape(view, pool, [x] if x in pool.axes else [])
            lacks_seeds |= bool(found.lacks_seeds.any())
            mean = interval(found.scores)[0]
            if not np.isfinite(mean).any():
                panel.notes[name] = "diverged" if len(mean) else "not run"
            if x in pool.axes:
                axis = np.array(pool.axes[x])
                scores, is_short, losses = _along(axis, x, found)
                places = np.searchsorted(list(names), axis) if names else axis
                panel.series.append(Series(name, places, *interval(scores), is_short))
                if grid.is_scattered(pool, x):
                    panel.envelopes[name] = envelope(losses, is_short)
            elif name not in panel.notes:
                panel.levels[name] = float(mean[0])
                if found.lacks_seeds[0]:
                    panel.title += f"\n{name} has only some of its seeds"
        panels.append(panel)
    caption = grid.landscape_caption(view, f"against {symbol(x)}", lacks_seeds)
    if any(panel.envelopes for panel in panels):
        caption += " Where values are sampled, a line follows the best points along the axis."
    return view.chart(panels, caption)


def _along(axis: np.ndarray, x: str, found: grid.Landscape) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the scores, the lack of seeds and the losses at every value, with NaN where none has run."""
    scores, losses = np.full((len(axis), found.scores.shape[1]), np.nan), np.full(len(axis), np.nan)
    points, lacks_seeds = np.searchsorted(axis, found.values[x]), np.zeros(len(axis), bool)
    scores[points], lacks_seeds[points], losses[points] = found.scores, found.lacks_seeds, found.losses
    return scores, lacks_seeds, losses


def envelope(losses: np.ndarray, lacks_seeds: np.ndarray) -> np.ndarray:
    """Return the points that a line must join to pass on the better side of the rest. More seeds are better.

    They are the best in each of some stretches of equal counts. Between two of those, going from the worse
    to the better, they are each point that beats all before it.
    """
    order, count = np.lexsort((losses, lacks_seeds, ~np.isfinite(losses))), len(losses)
    stretches = order * min(_MOST_STRETCHES, math.isqrt(count)) // count
    bests, ranks = order[np.unique(stretches, return_index=True)[1]], np.argsort(order)
    joined = [bests]
    for left, right in pairwise(bests):
        way = np.arange(left, right) if ranks[left] > ranks[right] else np.arange(right, left, -1)
        joined.append(way[ranks[way] == np.minimum.accumulate(ranks[way])])
    return np.unique(np.concatenate(joined))


@dataclass
class Sensitivity(Lines):
    names: list[str] = field(default_factory=list)  # on an axis of names, those at x = 0, 1, 2 and so on
    # Where the other parameters jump between neighbouring points, as when sampled, a line joins only these.
    envelopes: dict[str, np.ndarray] = field(default_factory=dict)

    def places(self, series: Series) -> Any:
        return np.take(self.names, series.x).tolist() if self.names else series.x

    def flags(self, series: Series) -> dict[str, Any]:
        return {"lacks_seeds": series.lacks_seeds}

    def needed(self, sound: list[np.ndarray]) -> list[float]:
        """Between names, no line would lead the eye to a point off the panel."""
        return [each.max() for each in sound] if self.names else []

    def reach(self, has_diverged: bool) -> float:
        return 3

    def scale_x(self, axes: Axes, values: np.ndarray) -> None:
        if self.names:
            name_ticks(axes.xaxis, self.names)
            axes.set_xlim(-0.5, len(self.names) - 0.5)
        elif len(
            sampled := np.unique(finite(each.x for each in self.series if each.label in self.envelopes))
        ):
            scale_axis(axes, "x", values, is_spaced_by_ratio(sampled) and values[0] >= 0)
        else:
            scale_axis(axes, "x", values, has_uneven_steps(values))

    def draw_series(self, axes: Axes, series: Series, share: float, chart: Chart, palette: Palette) -> None:
        look = palette.line(series.label) | ({"linestyle": "none"} if self.names else {})
        if series.label in self.envelopes or np.any(series.lacks_seeds):
            self._draw_search(axes, series, look, chart, palette)
        elif self.names:
            self.draw_points(axes, series, share, look)
        else:
            super().draw_series(axes, series, share, chart, palette)

    def _draw_search(self, axes: Axes, series: Series, look: Look, chart: Chart, palette: Palette) -> None:
        """Only points with every seed get a marker and an error bar. An interval on two would be vast."""
        x, is_short, colour = series.x, np.broadcast_to(series.lacks_seeds, series.x.shape), look["color"]
        mean, low, high = drawable(axes, series)
        joined = self.envelopes.get(series.label, np.arange(len(x)))
        size = look["markersize"] * (0.85 if series.label in self.envelopes else 1)
        line: Look = look | {"marker": "none"}
        markers: Look = look | {"linestyle": "none", "markersize": size}
        axes.plot(x[joined], mean[joined], label=series.label, **line)
        palette.mark(axes, chart.fewer_seeds, x[is_short], mean[is_short], _FEWER_SEEDS, color=colour)
        axes.plot(x[~is_short], mean[~is_short], **markers)
        barred = joined[~is_short[joined]]
        axes.vlines(x[barred], low[barred], high[barred], color=colour, linewidth=0.8, alpha=0.7)
