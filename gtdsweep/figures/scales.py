"""Axis ranges and ticks."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.ticker import FixedLocator, Formatter, LogLocator, NullFormatter, NullLocator

from gtdsweep.core.metric import Metric

_LOG_RATIO = 15  # errors further apart than this get a log scale
_TICKED_VALUES = 7
_WIDE_RATIO = 8


@dataclass(frozen=True)
class Distance:
    """How far scores are from a point beyond the best of them. An error is its own distance.

    Ranges are worked out in distances, so that one rule serves every metric.
    """

    metric: Metric
    origin: float

    @classmethod
    def among(cls, metric: Metric, scores: Iterable[Any]) -> "Distance":
        """The best score is as far from that point as it is from the metric's ideal, or else from 0."""
        losses = metric.loss(finite(scores))
        return cls(metric, 0 if metric.is_error else 2 * losses.min(initial=0))

    def __call__(self, scores: Any) -> Any:
        return self.metric.loss(scores) - self.origin

    def scores(self, *distances: float) -> list[float]:
        """Return the scores at these distances, in rising order."""
        return sorted(
            self.metric.sign * (each + self.origin) + (self.metric.ideal or 0) for each in distances
        )


class Names(Formatter):
    """The ticks of an axis of cells, which stand at 0, 1, 2 and so on. Only numbers may be thinned out."""

    def __init__(self, names: Sequence[str], are_numbers: bool) -> None:
        self.names, self.are_numbers = list(names), are_numbers

    def __call__(self, x: float, pos: int | None = None) -> str:
        """Ticks are made anew as a figure is drawn, and would read what stands between two `$` as TeX."""
        return self.names[round(x)].replace("$", r"\$") if 0 <= round(x) < len(self.names) else ""


def name_ticks(axis: Axis, names: Sequence[str], are_numbers: bool = False) -> None:
    axis.set_major_locator(FixedLocator(range(len(names))))
    axis.set_major_formatter(Names(names, are_numbers))


def finite(parts: Iterable[Any]) -> np.ndarray:
    """Return the finite ones among some numbers, arrays and Nones."""
    values = np.hstack([[], *parts]).astype(float)
    return values[np.isfinite(values)]


def shows_zero_score(metric: Metric, score: Any) -> bool:
    """θ = 0 is no yardstick for a count, nor where it is exact."""
    scores = finite([score])
    return metric.chooses and bool(scores.any() if metric.is_error else len(scores))


def needs_log_scale(metric: Metric, low: float, high: float) -> bool:
    return metric.is_error and 0 < _LOG_RATIO * low < high


def set_range(axes: Axes, name: str, metric: Metric, low: float, high: float, headroom: float = 0) -> None:
    """Make the axis `x` or `y` hold these scores, with a share of `headroom` past the worse."""
    axis, is_log = getattr(axes, f"{name}axis"), needs_log_scale(metric, low, high)
    low, high = np.log10([low, high]) if is_log else (low, high)
    span = high - low or abs(high) or 1
    limits = np.array([low - 0.05 * span, high + 0.05 * span])
    limits[1 if metric.better == "less" else 0] += metric.sign * headroom * span
    if is_log:
        axes.set(**{f"{name}scale": "log", f"{name}lim": 10 ** np.clip(limits, -300, 300)})
        if span < 3:
            axis.set_major_locator(LogLocator(subs=(1, 2, 5)))
            axis.set_major_formatter("{x:g}")
        axis.set_minor_formatter(NullFormatter())
    else:
        axes.set(**{f"{name}lim": limits})


def from_worst_edge(metric: Metric, share: float) -> float:
    """Return the height, from 0 to 1, that is this share of a panel in from where runs diverge."""
    return 1 - share if metric.better == "less" else share


def is_spaced_by_ratio(values: np.ndarray) -> bool:
    """Whether rising values span a wide range, with their median nearer its geometric middle."""
    positive = values[values > 0]
    if len(positive) < 3 or values[0] < 0 or positive[-1] < _WIDE_RATIO * positive[0]:
        return False
    middles = np.sqrt(positive[0] * positive[-1]), (positive[0] + positive[-1]) / 2
    return bool(np.median(positive) < np.mean(middles))


def has_uneven_steps(values: np.ndarray) -> bool:
    """Whether a grid's rising values span a wide range in steps of very different sizes."""
    positive, steps = values[values > 0], np.diff(values)
    is_wide = len(positive) > 1 and values[0] >= 0 and positive[-1] >= _WIDE_RATIO * positive[0]
    return bool(is_wide and (len(steps) == 1 or steps.max() > 1.9 * steps.min()))


def scale_axis(axes: Axes, name: str, values: np.ndarray, is_log: bool) -> None:
    """Fit the axis `x` or `y` to rising values. On a log scale, 0 stands apart at the start."""
    axis, positive, ticks = getattr(axes, f"{name}axis"), values[values > 0], values
    if is_log:
        set_scale = getattr(axes, f"set_{name}scale")
        if values[0] == 0:
            set_scale("symlog", linthresh=positive[0], linscale=0.7)
        else:
            set_scale("log")
        axis.set_minor_locator(NullLocator())
        decades = np.arange(np.ceil(np.log10(positive[0])), np.floor(np.log10(positive[-1])) + 1)
        if len(values) > _TICKED_VALUES and len(decades) > 1:
            ticks = np.concatenate([values[values == 0], 10 ** decades[:: len(decades) // 8 + 1]])
    if not len(values):
        axis.set_ticks([])
        return
    scale = axis.get_transform()
    first, last = scale.transform(values[[0, -1]].astype(float))
    margin = 0.06 * (last - first) or abs(first) or 1
    axes.set(**{f"{name}lim": scale.inverted().transform(np.array([first - margin, last + margin]))})
    if is_log or len(values) <= _TICKED_VALUES:
        ticks = _spaced(ticks, scale.transform(ticks.astype(float)), 0.13 * (last - first))
        axis.set_ticks(ticks, [f"{tick:g}" for tick in ticks])


def _spaced(ticks: np.ndarray, places: np.ndarray, gap: float) -> np.ndarray:
    kept = [0]
    for index, place in enumerate(places[1:], 1):
        if place - places[kept[-1]] >= gap:
            kept.append(index)
    return ticks[kept]
