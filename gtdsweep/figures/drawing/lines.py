"""Drawing a panel with a line for each learner."""

import math
from dataclasses import replace
from itertools import pairwise

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator
from matplotlib.transforms import Affine2D

from gtdsweep.envs.limits import MAX_FEATURES
from gtdsweep.figures.chart import Chart, Lines, Series
from gtdsweep.figures.drawing.legend import Entry
from gtdsweep.figures.drawing.looks import DIVERGED, GREY, ZERO, Look, chart_looks, plain_axes
from gtdsweep.figures.drawing.scales import (
    has_uneven_steps,
    is_spaced_by_ratio,
    scale_axis,
    scale_counts,
    scale_errors,
)
from gtdsweep.figures.drawing.ticks import name_cells

_NOISE: Look = {"color": "black", "alpha": 0.08, "linewidth": 0}
_FEWER_SEEDS: Look = {
    "marker": ".",
    "markersize": 6.5,
    "markeredgewidth": 0,
    "linestyle": "none",
    "alpha": 0.55,
}
_MARKERS_ON_A_CURVE = 6
_MOST_STRETCHES = 10
_DIVERGED_ROW = 0.035  # of the panel's height


def needs(panel: Lines) -> tuple[float, float]:
    return (20, 15) if len(panel.series) > 6 else (10, 7.5)


def paint(panels: list[tuple[Axes, Lines]], chart: Chart, room: float) -> None:
    looks = chart_looks(chart)
    for axes, panel in panels:
        rivals = [
            each for _, each in panels if each is panel or (chart.has_hue and each.title == panel.title)
        ]
        _draw(axes, panel, rivals, chart, looks)


def _draw(axes: Axes, panel: Lines, rivals: list[Lines], chart: Chart, looks: dict[str, Look]) -> None:
    """The `rivals` show other learners on the same problem, and so have the same scale."""
    axes.set(xlabel=chart.xlabel, ylabel=chart.quantity)
    plain_axes(axes)
    if not _has_numbers(panel):
        axes.set(xticks=[], yticks=[])
        axes.text(
            0.5, 0.5, "No winner to show", transform=axes.transAxes, ha="center", va="center", color=GREY
        )
        return
    diverged = _diverged(panel, chart)
    whole, headroom = _merged(rivals), _DIVERGED_ROW * max(len(_diverged(each, chart)) for each in rivals)
    if chart.kind == "weights":
        _divide_weights(axes, whole)
    elif chart.is_count:
        scale_counts(axes, whole, headroom)
    else:
        scale_errors(axes, whole, chart.kind, headroom)
        _draw_zero_score(axes, panel.zero_score)
        _name_the_exact(axes, panel)
    spread = 0.04 if len({x for series in panel.series for x in series.x}) > 1 else 0.4
    for number, series in enumerate(panel.series):
        share = (number + 0.5) / len(panel.series)
        look: Look = looks[series.label] | ({"linestyle": "none"} if panel.names else {})
        if series.is_scattered or np.any(series.lacks_seeds):
            _draw_search(axes, series, look)
        elif chart.kind == "noise" or len(series.x) == 1 or panel.names:
            _draw_points(axes, series, look, (share - 0.5) * spread)
        else:
            _draw_curve(axes, panel, series, look, share)
    for label, level in panel.levels.items():
        across = np.linspace(0, 1, 9)
        look = looks[label] | {"markevery": [1, 4, 7], "transform": axes.get_yaxis_transform()}
        axes.add_artist(Line2D(across, np.full(9, level), label=label, **look))
    for row, series in enumerate(diverged):
        x = series.x[np.isinf(series.mean)]
        look = DIVERGED | {"color": looks[series.label]["color"], "transform": axes.get_xaxis_transform()}
        axes.plot(x, np.full(len(x), 1 - _DIVERGED_ROW * (row + 0.6)), **look)
    _scale_x(axes, panel, chart)


def legend(chart: Chart) -> list[Entry]:
    panels, looks = [panel for panel in chart.panels if isinstance(panel, Lines)], chart_looks(chart)
    sound = {
        label
        for panel in panels
        for label in (*(each.label for each in panel.series), *panel.levels)
        if label not in panel.notes
    }
    notes = {label: note for panel in panels for label, note in panel.notes.items()}
    entries: list[Entry] = [
        (Line2D([], [], **looks[label]), label if label in sound else f"{label} ({notes[label]})")
        for label in chart.labels
        if label in sound or label in notes
    ]
    if any(_is_positive(panel.zero_score) and _has_numbers(panel) for panel in panels):
        entries.append((Line2D([], [], **ZERO), "θ = 0"))
    if any(map(_has_noise_weights, panels)):
        entries.append((Patch(**_NOISE), "noise features"))
    if any(np.any(each.lacks_seeds) for panel in panels for each in panel.series):
        entries.append((Line2D([], [], color=GREY, **_FEWER_SEEDS), chart.fewer_seeds))
    if any(_diverged(panel, chart) for panel in panels):
        entries.append((Line2D([], [], color=GREY, **DIVERGED), "diverged"))
    return entries


def _merged(panels: list[Lines]) -> Lines:
    whole = replace(panels[0], series=[], levels={}, notes={})
    for number, panel in enumerate(panels):
        whole.series += [replace(each, label=f"{number} {each.label}") for each in panel.series]
        whole.levels |= {f"{number} {label}": level for label, level in panel.levels.items()}
        whole.notes |= {f"{number} {label}": note for label, note in panel.notes.items()}
    return whole


def _diverged(panel: Lines, chart: Chart) -> list[Series]:
    """A learner that diverged in places gets a row of crosses. A learning curve just ends."""
    partly = [each for each in panel.series if np.isinf(each.mean).any() and np.isfinite(each.mean).any()]
    return [] if chart.kind == "curves" else partly


def _has_numbers(panel: Lines) -> bool:
    return bool(panel.levels) or any(np.isfinite(each.mean).any() for each in panel.series)


def _is_positive(zero_score: float | Series | None) -> bool:
    return bool(zero_score.mean.any() if isinstance(zero_score, Series) else zero_score)


def _draw_zero_score(axes: Axes, zero_score: float | Series | None) -> None:
    if isinstance(zero_score, Series) and np.ptp(zero_score.mean) > 0:
        axes.plot(zero_score.x, zero_score.mean, **ZERO)
    elif _is_positive(zero_score):
        axes.axhline(zero_score.mean[0] if isinstance(zero_score, Series) else zero_score or 0, **ZERO)


def _name_the_exact(axes: Axes, panel: Lines) -> None:
    """An error of 0 has no place on a log scale."""
    largest = {each.label: each.mean.max() for each in panel.series} | panel.levels
    exact = [label for label, error in largest.items() if error < axes.get_ylim()[0]]
    lines = ["θ = 0 is the exact solution"] * (
        panel.zero_score is not None and not _is_positive(panel.zero_score)
    )
    lines += [f"The error is about 0 for {', '.join(exact)}"] * bool(exact)
    axes.title.set_text("\n".join([axes.get_title(), *lines]))


def _draw_curve(axes: Axes, panel: Lines, series: Series, look: Look, share: float) -> None:
    """Markers are staggered by `share`, so that curves which coincide all show."""
    x, mean, low, high = _drawable(axes, series)
    if panel.real_features and x[-1] > panel.real_features:
        gap_at = np.searchsorted(x, panel.real_features, side="right")
        x, mean, low, high = (np.insert(each, gap_at, np.nan) for each in (x, mean, low, high))
    stride = len(x) // _MARKERS_ON_A_CURVE if np.isfinite(mean).sum() > 16 else 1
    axes.plot(x, mean, label=series.label, markevery=(int(share * stride), stride), **look)
    # The band of a run on its way to diverging would flood the panel.
    shown, opacity = (mean < axes.get_ylim()[1]).tolist(), min(0.14, 0.6 / len(panel.series))
    axes.fill_between(x, low, high, where=shown, color=look["color"], alpha=opacity, linewidth=0)


def _draw_search(axes: Axes, series: Series, look: Look) -> None:
    """Only points with every seed get a marker and an error bar. An interval on two seeds would be vast."""
    x, mean, low, high = _drawable(axes, series)
    is_short = np.broadcast_to(series.lacks_seeds, x.shape)
    joined = _lower_edge(series) if series.is_scattered else np.arange(len(x))
    size = look["markersize"] * (0.85 if series.is_scattered else 1)
    line: Look = look | {"marker": "none"}
    markers: Look = look | {"linestyle": "none", "markersize": size}
    axes.plot(x[joined], mean[joined], label=series.label, **line)
    axes.plot(x[is_short], mean[is_short], color=look["color"], **_FEWER_SEEDS)
    axes.plot(x[~is_short], mean[~is_short], **markers)
    barred = joined[~is_short[joined] & (mean[joined] < axes.get_ylim()[1])]
    axes.vlines(x[barred], low[barred], high[barred], color=look["color"], linewidth=0.8, alpha=0.7)


def _lower_edge(series: Series) -> np.ndarray:
    """Return the points that a line must join to pass below the rest. More seeds count as better.

    They are the best in each of some stretches of equal counts. Between two of those, going from the worse
    to the better, they are each point that beats all before it.
    """
    count, errors = len(series.x), series.mean if series.errors is None else series.errors
    order = np.lexsort((errors, np.broadcast_to(series.lacks_seeds, count), ~np.isfinite(series.mean)))
    stretches = order * min(_MOST_STRETCHES, math.isqrt(count)) // count
    bests, ranks = order[np.unique(stretches, return_index=True)[1]], np.argsort(order)
    joined = [bests]
    for left, right in pairwise(bests):
        way = np.arange(left, right) if ranks[left] > ranks[right] else np.arange(right, left, -1)
        joined.append(way[ranks[way] == np.minimum.accumulate(ranks[way])])
    return np.unique(np.concatenate(joined))


def _draw_points(axes: Axes, series: Series, look: Look, shift: float) -> None:
    """`shift`, a share of the panel's width, keeps the learners' error bars apart."""
    x, mean, low, high = _drawable(axes, series)
    (line,) = axes.plot(x, mean, label=series.label, **look)
    low = np.where(mean < axes.get_ylim()[1], low, np.nan)
    bars = axes.vlines(x, low, high, color=look["color"], linewidth=0.8, alpha=0.7)
    for artist in (line, bars):
        artist.set_transform(
            axes.transScale + axes.transLimits + Affine2D().translate(shift, 0) + axes.transAxes
        )


def _drawable(axes: Axes, series: Series) -> list[np.ndarray]:
    """Leave gaps where a run diverged, and nothing so far off the panel that drawing it overflows."""
    floor = axes.get_ylim()[0] / 1e3 if axes.get_yscale() == "log" else 0
    return [series.x.astype(float)] + [
        np.where(np.isfinite(values), np.clip(values, floor, axes.get_ylim()[1] * 1e3), np.nan)
        for values in (series.mean, series.low, series.high)
    ]


def _divide_weights(axes: Axes, panel: Lines) -> None:
    real, width = panel.real_features or 0, max(each.x[-1] for each in panel.series)
    largest = max(np.nanmax([each.mean, each.high]) for each in panel.series)
    axes.set(xlim=(0.5, width + 0.5), ylim=(-0.02 * (largest or 1), 1.04 * (largest or 1)))
    if _has_noise_weights(panel):
        axes.axvspan(real + 0.5, width + 0.5, zorder=0, **_NOISE)


def _has_noise_weights(panel: Lines) -> bool:
    return any(each.x[-1] > (panel.real_features or np.inf) for each in panel.series)


def _skips_ranks(panel: Lines) -> bool:
    return (panel.real_features or 0) > MAX_FEATURES


def _scale_x(axes: Axes, panel: Lines, chart: Chart) -> None:
    values = np.unique(np.concatenate([each.x for each in panel.series] or [np.empty(0)]))
    if panel.names:
        name_cells(axes.xaxis, panel.names)
        axes.set_xlim(-0.5, len(panel.names) - 0.5)
    elif chart.kind == "sensitivity":
        sampled = np.unique(np.concatenate([[], *(each.x for each in panel.series if each.is_scattered)]))
        is_log = is_spaced_by_ratio(sampled) and values[0] >= 0 if len(sampled) else has_uneven_steps(values)
        scale_axis(axes, "x", values, is_log)
    elif chart.kind == "noise" or (chart.kind == "curves" and is_spaced_by_ratio(values)):
        scale_axis(axes, "x", values, is_log=chart.kind == "curves")
    elif chart.kind == "weights" and _skips_ranks(panel):
        axes.set_xscale("log")
    else:
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, steps=[1, 2, 5, 10], min_n_ticks=1))
        if chart.kind == "curves":
            axes.set_xlim(0, values[-1] * 1.03)
