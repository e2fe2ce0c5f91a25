"""Each winner's score as a bar. Problems share an axis only when their errors are relative to a baseline."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba

from gtdsweep.analysis.estimating import estimate
from gtdsweep.analysis.winners import baseline_for, baseline_label, by_problem
from gtdsweep.core.exceptions import InputError
from gtdsweep.core.metric import Metric
from gtdsweep.figures.chart import Chart, Panel, Rows
from gtdsweep.figures.looks import DIVERGED, DOT, GREY, Palette, plain_axes
from gtdsweep.figures.scales import Distance, finite, from_worst_edge, name_ticks, shows_zero_score
from gtdsweep.figures.titles import Columns, lifted
from gtdsweep.figures.view import Rivals, View, averaging
from gtdsweep.sweep.model import Sweep
from gtdsweep.sweep.pools import Pool
from gtdsweep.tuning.estimates import Estimate

_PROBLEMS_IN_A_PANEL = 6
_FILLED = 0.84  # of a problem's room
_TALLEST = 4  # times a problem's middle bar
_ARROWS = {"less": "$↑$", "more": "$↓$"}


class Bar(NamedTuple):
    label: str
    columns: Columns
    mean: float
    low: float
    high: float


class Cluster(NamedTuple):
    """The bars of one problem."""

    name: str
    bars: list[Bar]
    start_scores: list[float]  # no bar that is better has begun to diverge


def in_report(sweep: Sweep) -> list[dict[str, str]]:
    return [{}] if len({group.label for group in sweep.groups}) > 1 else []


def chart(view: View, baseline: str | None = None) -> Chart:
    pools, seeds = view.pools(), averaging(view.sweep.transfer_seeds)
    if baseline is None:
        panels = [_absolute(view, rivals) for rivals in view.panels(pools)]
        return view.chart(panels, f"Each winner's {view.metric.noun}: {seeds}.")
    view.metric.check_has_ratios("A baseline", "Draw the bars without one.")
    if view.hue:
        raise InputError(
            "A baseline is one of a panel's learners, and --hue gives each its own panel. Drop one."
        )
    label = baseline_label(view.all_pools, baseline)
    baselines = by_problem(pool for pool in view.all_pools if pool.label == label)
    problems, panels = view.arranged((view.subject(pool), pool) for pool in pools), []
    for some in view.bounded(
        np.array_split(range(len(problems)), math.ceil(len(problems) / _PROBLEMS_IN_A_PANEL))
    ):
        title, names = lifted([problems[each].title for each in some])
        named = (replace(problems[each], title=name) for each, name in zip(some, names, strict=True))
        panels.append(Bars(title, [_relative(view, each, baselines) for each in named], baseline=label))
    caption = f"Each winner's error, divided by that of {label}: {seeds}."
    return view.chart(panels, caption, f"{view.score.title}, relative to {label}")


def _absolute(view: View, rivals: Rivals[Pool]) -> "Bars":
    bars = [Bar(name, rivals.columns[name], *_scores(view, p).interval()) for name, p in rivals.lines.items()]
    starts = [view.stored.start_score(pool, view.metric) for pool in rivals.lines.values()]
    zero_score = view.zero_score(rivals, view.sweep.transfer_seeds)
    return rivals.panel(Bars, clusters=[Cluster("", bars, starts)], zero_score=zero_score)


def _relative(view: View, rivals: Rivals[Pool], baselines: dict[str, list[Pool]]) -> Cluster:
    first = next(iter(rivals.lines.values()))
    theirs = _scores(view, baseline_for(first, baselines[repr(first.problem_columns)][0], view.filter()))
    has_ratios, bars = 0 < theirs.mean < np.inf, []
    for name, pool in rivals.lines.items():
        own, ends = _scores(view, pool), (np.nan, np.nan)
        ratio = own.mean / theirs.mean if has_ratios else np.inf if np.isinf(own.mean) else np.nan
        if np.isfinite(ratio) and len(own.scores) > 1 and np.isnan((ends := own.ratio_interval(theirs))[0]):
            ends = 0, np.inf
        bars.append(Bar(name, rivals.columns[name], ratio, *ends))
    if has_ratios:
        starts = [view.stored.start_score(pool, view.metric) / theirs.mean for pool in rivals.lines.values()]
        return Cluster(rivals.title, bars, starts)
    fate = "is 0" if theirs.mean == 0 else "diverged" if np.isinf(theirs.mean) else "has not run"
    return Cluster(f"{rivals.title}\n(the baseline {fate})", bars, [])


def _scores(view: View, pool: Pool) -> Estimate:
    """As in the leaderboard, a pool that a filter has made smaller has a winner of its own."""
    if (winner := view.stored.ranking(pool, view.stored.chooser(view.score)).winner) is not None:
        return estimate(view.stored, pool.only(winner), view.sweep.transfer_seeds, view.score)
    return Estimate(np.full(len(view.sweep.transfer_seeds), view.missing_score(pool)))


@dataclass
class Bars(Panel):
    clusters: list[Cluster]
    zero_score: float | None = None
    baseline: str | None = None

    @property
    def needs(self) -> tuple[float, float]:
        return max(0.6 * sum(len(each.bars) + 1 for each in self.clusters), 6 * len(self.clusters)), 8

    def rows(self, chart: Chart) -> Iterator[Rows]:
        last = {"baseline": self.baseline} if self.baseline else {"zero_score": self.zero_score}
        for bar in (bar for cluster in self.clusters for bar in cluster.bars):
            yield Rows(bar.columns, {}, {"mean": bar.mean, "low": bar.low, "high": bar.high, **last})

    def draw(self, axes: Axes, chart: Chart, palette: Palette) -> None:
        plain_axes(axes, grid="y")
        bottom, top = self._range(chart.metric)
        axes.set(ylabel=chart.quantity, xlim=(-0.5, len(self.clusters) - 0.5), ylim=(bottom, top))
        name_ticks(axes.xaxis, [cluster.name for cluster in self.clusters if cluster.name])
        axes.tick_params(bottom=False)
        if self.baseline:
            axes.axhline(1, color=GREY, linewidth=0.7, zorder=1)
        elif shows_zero_score(chart.metric, self.zero_score) and bottom <= (self.zero_score or 0) <= top:
            palette.zero_line(axes.axhline, self.zero_score)
        for place, cluster in enumerate(self.clusters):
            width = _FILLED / max(len(cluster.bars), 3)
            for number, bar in enumerate(cluster.bars):
                x = place + (number - (len(cluster.bars) - 1) / 2) * width
                _draw_bar(axes, bar, x, 0.88 * width, chart.metric, palette)

    def _range(self, metric: Metric) -> tuple[float, float]:
        """A learner on its way to diverging must not flatten the others, nor one problem the rest."""
        distance = Distance.among(metric, (bar.mean for each in self.clusters for bar in each.bars))
        held = [0.0, 1.0] if self.baseline else [0.0]
        for _, bars, starts in self.clusters:
            bars = [bar for bar in bars if np.isfinite(bar.mean)]
            means, ceiling = sorted(filter(None, (distance(bar.mean) for bar in bars))), np.inf
            if means and metric.chooses:
                usual = distance(finite([self.zero_score, *starts] if len(self.clusters) == 1 else []))
                middle = max(means[(len(means) - 1) // 2], 1 if self.baseline else 0)
                ceiling = max([_TALLEST * middle, *(1.5 * usual)])
                if means[-1] > ceiling:
                    held += distance.scores(min(ceiling, 2 * max(each for each in means if each <= ceiling)))
            for bar in bars:
                if (own := distance(bar.mean)) <= ceiling:
                    ends = np.nan_to_num(distance(np.array([bar.low, bar.high])), nan=own)
                    held += distance.scores(own, *ends.clip(0, 2 * own))
        return (1.07 * min(held), 1.07 * max(held)) if any(held) else (0, 1)


def _draw_bar(axes: Axes, bar: Bar, x: float, width: float, metric: Metric, palette: Palette) -> None:
    """Each bar has its learner's marker, which tells it in grey."""
    look, (bottom, top) = palette.line(bar.label, linestyle="none"), axes.get_ylim()
    edge = bottom + (top - bottom) * from_worst_edge(metric, 0.035)
    if np.isinf(bar.mean):
        palette.mark(axes, "diverged", x, edge, DIVERGED, color=look["color"])
    elif np.isfinite(bar.mean):
        shade = to_rgba(look["color"], 0.3 if look["markerfacecolor"] == "white" else 0.6)
        axes.bar(x, np.clip(bar.mean, bottom, top), width, color=shade, linewidth=0, label=bar.label)
        if bottom <= bar.mean <= top:
            axes.vlines(x, *np.clip([bar.low, bar.high], bottom, top), color="#222222", linewidth=0.8)
            axes.plot(x, bar.mean, clip_on=False, **look)
        else:
            arrow = DOT | {"color": "black", "marker": _ARROWS[metric.better], "markersize": 7}
            palette.mark(axes, "off the scale", x, edge, arrow)
