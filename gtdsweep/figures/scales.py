"""Axis ranges and ticks."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, NullFormatter, NullLocator

from gtdsweep.figures.chart import Lines, Series

LOG_RATIO = 15  # values further apart than this get a log scale

_FAR_WORSE = 4  # times the largest error of interest
_TICKED_VALUES = 7


def scale_errors(axes: Axes, panel: Lines, whole_curves: bool, headroom: float) -> None:
    """The range holds θ = 0 and every learner's best, and lets huge errors run off the top."""
    zero = panel.zero_score
    fixed = [*panel.levels.values(), *(zero.mean if isinstance(zero, Series) else [zero])]
    fixed = [value for value in fixed if value]
    means = {each.label: finite for each in panel.series if len(finite := each.mean[np.isfinite(each.mean)])}
    sound = [values for label, values in means.items() if label not in panel.notes]
    interest = [max(values[0], values[-1]) if whole_curves else values.min() for values in sound]
    interest = _without_outliers(fixed + interest or [values.min() for values in means.values()] or [1])
    ceiling = max(interest) * (100 if whole_curves and panel.notes else _FAR_WORSE)
    shown = np.concatenate([*means.values(), fixed, interest])
    runs_off, shown = shown.max() > ceiling, shown[shown <= ceiling]
    is_log = shown.min() > 0 and (ceiling if runs_off else shown.max()) > LOG_RATIO * shown.min()
    ends = np.concatenate([[], *(end for each in panel.series for end in (each.low, each.high))])
    ends = ends[(ends >= shown.min() * 0.7) & (ends <= min(shown.max() * 1.5, ceiling))]
    low, high = min([shown.min(), *ends]), max([shown.max(), *ends])
    if runs_off:
        high = ceiling if whole_curves else max(high, min(1.5 * max(interest), ceiling))
    low, high = np.log10([low, high]) if is_log else (low, high)
    span = high - low or abs(high) or 1
    limits = np.array([low - 0.05 * span, high + (0.05 + headroom * 1.3) * span])
    if is_log:
        axes.set(yscale="log", ylim=10 ** np.clip(limits, -300, 300))
        if span < 3:
            axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
            axes.yaxis.set_major_formatter("{x:g}")
        axes.yaxis.set_minor_formatter(NullFormatter())
    else:
        axes.set_ylim(*limits)


def _without_outliers(errors: list[float]) -> list[float]:
    """A learner that is on its way to diverging, even at its best, must not flatten the others."""
    typical = sorted(errors)[(len(errors) - 1) // 2]
    return [error for error in errors if error <= 1e4 * max(typical, 1)]


def scale_parameter(axes: Axes, values: np.ndarray, may_be_log: bool) -> None:
    """Values that grow by factors get a log scale, on which 0 stands apart at the left."""
    positive = values[values > 0]
    steps = np.diff(values)
    is_log = (
        may_be_log
        and len(positive) > 1
        and values[0] >= 0
        and positive[-1] >= 8 * positive[0]
        and (len(steps) == 1 or steps.max() > 1.9 * steps.min())
    )
    ticks = values
    if is_log:
        if values[0] == 0:
            axes.set_xscale("symlog", linthresh=positive[0], linscale=0.7)
        else:
            axes.set_xscale("log")
        axes.xaxis.set_minor_locator(NullLocator())
        decades = np.arange(np.ceil(np.log10(positive[0])), np.floor(np.log10(positive[-1])) + 1)
        if len(values) > _TICKED_VALUES and len(decades) > 1:
            ticks = np.concatenate([values[values == 0], 10 ** decades[:: len(decades) // 8 + 1]])
    if not len(values):
        axes.set_xticks([])
        return
    scale = axes.xaxis.get_transform()
    first, last = scale.transform(values[[0, -1]].astype(float))
    margin = 0.06 * (last - first) or abs(first) or 1
    axes.set_xlim(*scale.inverted().transform(np.array([first - margin, last + margin])))
    if is_log or len(values) <= _TICKED_VALUES:
        ticks = _spaced(ticks, scale.transform(ticks.astype(float)), 0.13 * (last - first))
        axes.set_xticks(ticks, [f"{tick:g}" for tick in ticks])


def _spaced(ticks: np.ndarray, places: np.ndarray, gap: float) -> np.ndarray:
    kept = [0]
    for index, place in enumerate(places[1:], 1):
        if place - places[kept[-1]] >= gap:
            kept.append(index)
    return ticks[kept]
