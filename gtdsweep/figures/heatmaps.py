"""Drawing a panel of errors over two parameters."""

import math
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm, Normalize
from matplotlib.lines import Line2D

from gtdsweep.figures.chart import Chart, Heatmap
from gtdsweep.figures.looks import Look
from gtdsweep.figures.scales import LOG_RATIO

_DIVERGED: Look = {"marker": "x", "color": "#777777", "markersize": 4, "linestyle": "none"}
_BEST: Look = {
    "marker": "*", "markersize": 10, "markerfacecolor": "white", "markeredgecolor": "black",
    "markeredgewidth": 0.7, "linestyle": "none",
}  # fmt: skip
_MOST_TICKS = 15


def draw(axes: Axes, panel: Heatmap, quantity: str) -> None:
    """Every grid value gets a cell of the same size, however the values are spaced."""
    scores = np.ma.masked_invalid(panel.scores)
    rows, columns = scores.shape
    if panel.limits:
        low, high = panel.limits
        norm = LogNorm(low, high) if 0 < low * LOG_RATIO < high else Normalize(low, high)
        colours = colormaps["viridis_r"].with_extremes(over="#22002B")
        mesh = axes.pcolormesh(
            np.arange(columns + 1) - 0.5, np.arange(rows + 1) - 0.5, scores, cmap=colours, norm=norm
        )
        extend = "max" if scores.count() and scores.max() > high else "neither"
        bar = axes.figure.colorbar(mesh, ax=axes, label=quantity, extend=extend, pad=0.03)
        bar.ax.tick_params(which="both", labelsize=8)
    if scores.count():
        row, column = np.unravel_index(scores.argmin(), scores.shape)
        axes.plot(column, row, **_BEST)
    axes.plot(*np.nonzero(np.isinf(panel.scores))[::-1], **_DIVERGED)
    axes.set(xlabel=panel.xlabel, ylabel=panel.ylabel, xlim=(-0.5, columns - 0.5), ylim=(-0.5, rows - 0.5))
    for axis, values in ((axes.xaxis, panel.x), (axes.yaxis, panel.y)):
        places = range(0, len(values), math.ceil(len(values) / _MOST_TICKS) or 1)
        axis.set_ticks(places, [f"{values[place]:g}" for place in places])
    if len(panel.x) * max((len(f"{value:g}") + 1 for value in panel.x), default=0) > 30:
        for label in axes.get_xticklabels():
            label.set(rotation=55, ha="right", va="center", rotation_mode="anchor")


def legend(chart: Chart) -> list[tuple[Any, str]]:
    scores = np.concatenate([panel.scores.ravel() for panel in chart.panels if isinstance(panel, Heatmap)])
    marks = [(_BEST, "best", np.isfinite(scores)), (_DIVERGED, "diverged", np.isinf(scores))]
    return [(Line2D([], [], **look), name) for look, name, cells in marks if cells.any()]
