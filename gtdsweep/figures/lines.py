"""A panel with a line for each learner, which several kinds of figure build on."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator
from matplotlib.transforms import Affine2D

from gtdsweep.core.metric import Metric
from gtdsweep.figures.chart import Chart, Panel, Rows
from gtdsweep.figures.looks import DIVERGED, GREY, Look, Palette, plain_axes
from gtdsweep.figures.scales import (
    Distance,
    finite,
    from_worst_edge,
    needs_log_scale,
    set_range,
    shows_zero_score,
)

_MARKERS_ON_A_CURVE = 6
_DIVERGED_ROW = 0.035  # of the panel's height


@dataclass(frozen=True)
class Series:
    """A learner's means, with the ends of their 95% intervals."""

    label: str
    x: np.ndarray
    mean: np.ndarray
    low: np.ndarray
    high: np.ndarray
    lacks_seeds: np.ndarray | bool = False  # the points that rest on only some of the seeds


@dataclass
class Lines(Panel):
    """Scores against whole numbers, as curves with bands. A subclass replaces whichever steps differ."""

    series: list[Series] = field(default_factory=list)
    xlabel: str = ""
    x_column: str = "x"  # in the plotted numbers
    levels: dict[str, float] = field(default_factory=dict)  # learners that have one score for every x
    zero_score: float | Series | None = None

    @property
    def needs(self) -> tuple[float, float]:
        return (20, 15) if len(self.series) > 6 else (10, 7.5)

    def note_divergence(self, label: str, diverged: np.ndarray) -> None:
        if count := int(diverged.sum()):
            self.notes.setdefault(label, f"diverged on {count} of {diverged.size} seeds")

    def rows(self, chart: Chart) -> Iterator[Rows]:
        """A level line, or a learner with no winner, is one row with no x."""
        drawn = {series.label: series for series in self.series}
        for name, columns in self.columns.items():
            zero: Any = self.zero_score
            if series := drawn.get(name):
                place = {self.x_column: self.places(series)}
                measures = {"mean": series.mean, "low": series.low, "high": series.high} | self.flags(series)
                zero = zero.mean[np.searchsorted(zero.x, series.x)] if isinstance(zero, Series) else zero
            else:
                missing = chart.metric.worst if self.notes.get(name, "").startswith("diverged") else np.nan
                place, measures = {}, {"mean": self.levels.get(name, missing)}
            yield Rows(columns, place, measures | ({} if zero is None else {"zero_score": zero}))

    def places(self, series: Series) -> Any:
        return series.x

    def flags(self, series: Series) -> dict[str, Any]:
        """Return any further columns of the plotted numbers."""
        return {}

    def draw(self, axes: Axes, chart: Chart, palette: Palette) -> None:
        axes.set(xlabel=self.xlabel, ylabel=chart.quantity)
        plain_axes(axes)
        for label in self.notes:
            palette.line(label)
        if not len(finite([*self.levels.values(), *(each.mean for each in self.series)])):
            axes.set(xticks=[], yticks=[])
            axes.text(0.5, 0.5, "No winner to show", ha="center", va="center", color=GREY)
            return
        # With a hue, the learners on one problem are in several panels, which then share a scale.
        alike = (
            each for each in chart.panels if each is self or (chart.has_hue and each.title == self.title)
        )
        self.scale_y(axes, [each for each in alike if isinstance(each, Lines)], chart.metric, palette)
        for number, series in enumerate(self.series):
            self.draw_series(axes, series, (number + 0.5) / len(self.series), chart, palette)
        for label, level in self.levels.items():
            look: Look = palette.line(label) | {
                "markevery": [1, 4, 7],
                "transform": axes.get_yaxis_transform(),
            }
            axes.add_artist(Line2D(np.linspace(0, 1, 9), np.full(9, level), label=label, **look))
        for row, series in enumerate(self.crossed()):
            x = series.x[np.isinf(series.mean)]
            y = np.full(len(x), from_worst_edge(chart.metric, _DIVERGED_ROW * (row + 0.6)))
            own = {"color": palette.looks[series.label]["color"], "transform": axes.get_xaxis_transform()}
            palette.mark(axes, "diverged", x, y, DIVERGED, **own)
        self.scale_x(axes, np.unique(finite(each.x for each in self.series)))

    def crossed(self) -> list[Series]:
        """Return the learners that get a row of crosses, for having diverged in places."""
        return [each for each in self.series if np.isinf(each.mean).any() and np.isfinite(each.mean).any()]

    def scale_x(self, axes: Axes, values: np.ndarray) -> None:
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, steps=[1, 2, 5, 10], min_n_ticks=1))

    def scale_y(self, axes: Axes, rivals: Sequence["Lines"], metric: Metric, palette: Palette) -> None:
        """Set the range, and draw θ = 0. The range of a count holds 0 and every value."""
        headroom = 1.3 * _DIVERGED_ROW * max(len(each.crossed()) for each in rivals)
        if not metric.chooses:
            counts = finite([0, *(means for each in rivals for means in each._means().values())])
            set_range(axes, "y", metric, counts.min(), counts.max(), headroom)
            axes.yaxis.set_major_locator(MaxNLocator(6, integer=True))
            return
        zero = self.zero_score
        zeros = finite([zero.mean if isinstance(zero, Series) else zero])
        is_shown = shows_zero_score(metric, zeros)
        low, high = self._range(rivals, metric, zeros if is_shown else zeros[:0])
        set_range(axes, "y", metric, low, high, headroom)
        if is_shown and isinstance(zero, Series) and np.ptp(zeros) > 0:
            palette.zero_line(axes.plot, zero.x, zero.mean)
        elif is_shown:
            palette.zero_line(axes.axhline, zeros[0])
        elif len(zeros):
            axes.title.set_text(f"{axes.get_title()}\nθ = 0 is the exact solution")
        # An error of 0 has no place on a log scale.
        exact = [label for label, means in self._means().items() if means.max() < axes.get_ylim()[0]]
        if exact and metric.is_error:
            axes.title.set_text(f"{axes.get_title()}\nThe error is about 0 for {', '.join(exact)}")

    def needed(self, sound: list[np.ndarray]) -> list[float]:
        """Given the distances along each line, return those that the range must hold besides the best."""
        return [each[-1] for each in sound]

    def reach(self, has_diverged: bool) -> float:
        """Return how many times further than needed the range may go, to show more."""
        return 2

    def _range(self, rivals: Sequence["Lines"], metric: Metric, zeros: np.ndarray) -> list[float]:
        """It holds θ = 0 and every learner's best, and lets far worse scores run off the panel."""
        found = [(means, label in each.notes) for each in rivals for label, means in each._means().items()]
        distance = Distance.among(metric, [zeros, *(means for means, _ in found)])
        lines = [(distance(each), is_noted) for means, is_noted in found if len(each := finite([means]))]
        sound = [each for each, is_noted in lines if not is_noted]
        bests = [each.min() for each in sound or [each for each, _ in lines]]
        # A learner that is on its way to diverging, even at its best, must not flatten the others.
        # Only an error's axis can turn logarithmic to make room.
        usual = max([min(bests), *distance(zeros)])
        furthest = 1e3 * max(min(bests), 1) if metric.is_error else 20 * usual or np.inf
        needed = [each for each in bests + self.needed(sound) if each <= furthest]
        largest = max([*needed, *distance(zeros)])
        ceiling = largest * self.reach(metric.is_error and len(sound) < len(lines))
        shown = np.concatenate([distance(zeros), *(each for each, _ in lines)])
        least_top, shown = 1.5 * largest if shown.max() > ceiling else 0, shown[shown <= ceiling]
        # An exact solution's error is 0 or rounding, which no log scale could hold beside the others.
        if len(sizeable := shown[shown > 1e-12 * largest]) and needs_log_scale(
            metric, min(sizeable), max(shown)
        ):
            shown = sizeable
        # A point that lacks seeds is drawn with no interval.
        series = [each for panel in rivals for each in panel.series]
        ends = distance(
            finite(np.where(s.lacks_seeds, np.nan, end) for s in series for end in (s.low, s.high))
        )
        ends = ends[(ends >= shown.min() * 0.7) & (ends <= min(shown.max() * 1.5, ceiling))]
        return distance.scores(min([shown.min(), *ends]), max([shown.max(), *ends, least_top]))

    def _means(self) -> dict[str, np.ndarray]:
        levels = {label: np.array([level]) for label, level in self.levels.items()}
        return {each.label: each.mean for each in self.series} | levels

    def draw_series(self, axes: Axes, series: Series, share: float, chart: Chart, palette: Palette) -> None:
        """Markers are staggered by `share`, from 0 to 1, so that curves which coincide all show."""
        if len(series.x) == 1:
            self.draw_points(axes, series, share, palette.line(series.label))
            return
        (mean, low, high), look = drawable(axes, series), palette.line(series.label)
        stride = len(mean) // _MARKERS_ON_A_CURVE if np.isfinite(mean).sum() > 16 else 1
        axes.plot(series.x, mean, label=series.label, markevery=(int(share * stride), stride), **look)
        opacity = min(0.14, 0.6 / len(self.series))
        axes.fill_between(series.x, low, high, color=look["color"], alpha=opacity, linewidth=0)

    def draw_points(self, axes: Axes, series: Series, share: float, look: Look) -> None:
        """Each learner's are moved a little to the side, which keeps their error bars apart."""
        mean, low, high = drawable(axes, series)
        (line,) = axes.plot(series.x, mean, label=series.label, **look)
        bars = axes.vlines(series.x, low, high, color=look["color"], linewidth=0.8, alpha=0.7)
        spread = 0.04 if len({x for each in self.series for x in each.x}) > 1 else 0.4
        shift = Affine2D().translate((share - 0.5) * spread, 0)
        for artist in (line, bars):
            artist.set_transform(axes.transScale + axes.transLimits + shift + axes.transAxes)


def drawable(axes: Axes, series: Series) -> list[np.ndarray]:
    """Return the means and ends, with gaps where a run diverged, and nothing so far off that it overflows.

    A mean that is off the panel gets no interval, which would flood it.
    """
    bottom, top = axes.get_ylim()
    far = 1e3 * max(abs(bottom), abs(top))
    floor = bottom / 1e3 if axes.get_yscale() == "log" else -far
    is_inside = (bottom < series.mean) & (series.mean < top)
    parts = ((series.mean, True), (series.low, is_inside), (series.high, is_inside))
    return [np.where(np.isfinite(each) & kept, np.clip(each, floor, far), np.nan) for each, kept in parts]
