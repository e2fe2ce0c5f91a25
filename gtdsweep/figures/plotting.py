"""From a stored sweep and a caller's options to a figure of any kind."""

from dataclasses import replace
from importlib import import_module
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from gtdsweep.analysis.filters import Where, all_filters
from gtdsweep.analysis.stored import Across, StoredSweep
from gtdsweep.analysis.warnings import outdated_warnings
from gtdsweep.core.exceptions import InputError, suggest
from gtdsweep.core.spelling import listed
from gtdsweep.figures import KINDS, all_options, flag, kinds_taking
from gtdsweep.figures.chart import Chart
from gtdsweep.figures.drawing import Size, draw, inches
from gtdsweep.figures.titles import symbol
from gtdsweep.figures.view import View
from gtdsweep.sweep.model import Sweep


def plot(
    stored: StoredSweep,
    kind: str,
    /,
    size: Size | None = None,
    font_size: float | None = None,
    **keywords: Any,
) -> Figure:
    return draw(make_chart(stored, kind, **keywords), size, font_size)


def plot_data(
    stored: StoredSweep,
    kind: str,
    /,
    size: Size | None = None,
    font_size: float | None = None,
    **keywords: Any,
) -> pd.DataFrame:
    if size is not None:
        inches(size)  # one that was meant as a filter must not pass in silence
    return make_chart(stored, kind, **keywords).table()


def make_chart(
    stored: StoredSweep,
    kind: str,
    /,
    metric: str | None = None,
    by: str | None = None,
    across: Across = None,
    where: Where = None,
    keep_first: bool = False,
    **keywords: Any,
) -> Chart:
    """Keywords that are options of no kind are filters. `keep_first` cuts a figure of too many panels."""
    if (kind := kind.lower()) not in KINDS:
        raise InputError(f"There is no figure {kind!r}. {suggest(kind, KINDS)}")
    options = {name: value for name in all_options() if (value := keywords.pop(name, None)) is not None}
    for name in options:
        if kind not in (takers := kinds_taking(name)):
            raise InputError(f"A {kind} figure takes no {flag(name)}. {flag(name)} is for {listed(takers)}.")
    score, sweep = stored.criterion(metric, by), stored.sweep
    view = View(stored, score, all_filters(where, keywords), across, options.pop("hue", None), keep_first)
    stored.pools_to_rank({}, stored.chooser(score), across)  # for its warnings
    chart = _module(kind).chart(view, **options)
    sentences = [chart.caption]
    if view.hue and any(view.hue in pool.axes for pool in view.all_pools):
        sentences.append(f"Each value of {symbol(view.hue)} is tuned by itself.")
    if not score.metric.chooses:
        sentences.append(f"Configurations are chosen by {sweep.select.column}.")
    sentences += (outdated := outdated_warnings(sweep))
    if view.left_out:
        sentences.append(
            f"Another {view.left_out:,} panels are left out; gtdsweep plot --where draws any of them."
        )
    return replace(chart, caption=" ".join(sentences), is_outdated=bool(outdated))


def reported_figures(sweep: Sweep) -> list[tuple[str, dict[str, str]]]:
    """Return the kind and the options of each figure that has something to show of this sweep."""
    return [(kind, options) for kind in KINDS for options in _module(kind).in_report(sweep)]


def _module(kind: str) -> Any:
    return import_module(f"gtdsweep.figures.kinds.{kind}")
