"""Figures of a stored sweep. A `Chart` holds the numbers, and only drawing it loads matplotlib."""

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import pandas as pd

from gtdsweep.analysis.filters import Filter
from gtdsweep.analysis.stored import Across, StoredSweep
from gtdsweep.analysis.warnings import outdated_warnings
from gtdsweep.core.exceptions import InputError, suggest
from gtdsweep.core.notices import warn
from gtdsweep.core.spelling import listed
from gtdsweep.figures import landscapes, noise, overviews, winners
from gtdsweep.figures.chart import Chart
from gtdsweep.figures.data import plotted_numbers
from gtdsweep.figures.titles import symbol
from gtdsweep.figures.view import View

if TYPE_CHECKING:
    from matplotlib.figure import Figure

__all__ = ["KINDS", "make_chart", "plot", "plot_data"]

KINDS = {
    "curves": winners.curves,
    "sensitivity": landscapes.sensitivity,
    "heatmap": landscapes.heatmap,
    "noise": noise.noise,
    "weights": winners.weights,
    "bars": overviews.bars,
    "waterfall": overviews.waterfall,
}
_TAKERS = {
    "x": ("sensitivity", "heatmap"),
    "y": ("heatmap",),
    "baseline": ("bars",),
    "hue": tuple(kind for kind in KINDS if kind != "heatmap"),
}
_CHOICES = ("metric", "by", "x", "y", "across", "hue", "baseline")
_SHARED_NAMES = ("hue", "size", "font_size")  # a sweep may have columns of these names


def plot(results: StoredSweep, kind: str, **options: Any) -> "Figure":
    """Take the options of `plot_data`, with `size=(width, height)` in inches and `font_size` in points."""
    from gtdsweep.figures.drawing import draw

    choices, where = _parted(results, options)
    size, font_size = choices.pop("size", None), choices.pop("font_size", None)
    return draw(chart_of(results, kind, where, **choices), size, font_size)


def plot_data(results: StoredSweep, kind: str, **options: Any) -> pd.DataFrame:
    """Return the numbers that a figure shows.

    `x`, `y` and `hue` name columns, and `baseline` a label. `metric`, `by` and `across` choose the score and
    the pools. Other keywords are columns, and narrow the figure as they do a table.
    """
    choices, where = _parted(results, options)
    return plotted_numbers(chart_of(results, kind, where, **{name: choices.get(name) for name in _CHOICES}))


def chart_of(
    results: StoredSweep,
    kind: str,
    where: Mapping[str, Any],
    metric: str | None = None,
    by: str | None = None,
    across: Across = None,
    **choices: Any,
) -> Chart:
    view = View(results, *results.criterion(metric, by), where, across=across, **choices)
    results.pools_to_rank({}, results.chooser(view.score), across)  # for its warnings
    return make_chart(kind, view)


def make_chart(kind: str, view: View) -> Chart:
    if (kind := kind.lower()) not in KINDS:
        raise InputError(f"There is no figure {kind!r}. {suggest(kind, KINDS)}")
    for option, takers in _TAKERS.items():
        if getattr(view, option) is not None and kind not in takers:
            raise InputError(f"A {kind} figure takes no --{option}. --{option} is for {listed(takers)}.")
    chart = KINDS[kind](view)
    caption = chart.caption
    if view.hue and any(view.hue in pool.axes for pool in view.all_pools):
        caption += f" Each value of {symbol(view.hue)} is tuned by itself."
    if view.is_count:
        caption += f" Configurations are chosen by {view.results.sweep.select.column}."
    caption = " ".join([caption, *(outdated := outdated_warnings(view.results.sweep))])
    chart = replace(chart, is_outdated=bool(outdated))
    return replace(chart, caption=caption, is_count=view.is_count, has_hue=bool(view.hue))


def _parted(results: StoredSweep, options: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Tell choices from filters. `size=64` is a filter if some group's `size` is 64."""
    columns = results.frames.columns

    def is_filter(name: str) -> bool:
        if name not in _SHARED_NAMES:
            return name not in _CHOICES
        if name not in map(str.lower, columns):
            return False
        wanted = Filter({name: options[name]}, columns)
        return any(map(wanted.narrow, results.pools({})))

    where = {name: value for name, value in options.items() if is_filter(name)}
    if isinstance(size := where.get("size"), tuple) and len(size) == 2:
        warn(f"size={size} filters by the sweep's own `size`. For inches, write size='{size[0]}x{size[1]}'.")
    return {name: value for name, value in options.items() if name not in where}, where
