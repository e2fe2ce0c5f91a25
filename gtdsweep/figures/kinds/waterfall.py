"""A row for each learner, with a dot for each of its configurations."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.markers import CARETLEFT, CARETRIGHT

from gtdsweep.core.metric import Metric
from gtdsweep.figures.chart import Chart, Panel, Rows
from gtdsweep.figures.fitting import LINE, width
from gtdsweep.figures.landscape import varied_parameters
from gtdsweep.figures.looks import DOT, GREY, Look, Palette, plain_axes
from gtdsweep.figures.scales import Distance, finite, name_ticks, set_range, shows_zero_score
from gtdsweep.figures.view import View
from gtdsweep.sweep.model import Sweep
from gtdsweep.sweep.pools import Pool

_DOT: Look = DOT | {"marker": "o", "markersize": 2.4}
_FEWER_SEEDS = _DOT | {"color": "#AAAAAA", "markersize": 1.8}
_OFF_SCALE = DOT | {"color": GREY, "markersize": 3.6}
_BEST: Look = {"color": "black", "marker": "|", "markersize": 9, "markeredgewidth": 1.2, "linestyle": "none"}
_LONGEST_NAME = 24  # ems
_MOST_AS_SHAPES = 2000  # more dots are drawn as an image, which keeps a PDF small


@dataclass(frozen=True)
class Fall:
    """A learner's configurations that have run, the best first."""

    label: str
    scores: np.ndarray
    places: np.ndarray  # in the grid, from 0 to 1
    lacks_seeds: np.ndarray
    parameters: dict[str, list[Any]]

    @property
    def share_diverged(self) -> float:
        return float(np.isinf(self.scores).mean()) if len(self.scores) else np.nan


def in_report(sweep: Sweep) -> list[dict[str, str]]:
    return [{}] if any(varied_parameters(sweep)) else []


def chart(view: View) -> Chart:
    seeds, panels = view.sweep.seeds, []
    for rivals in view.panels(view.pools()):
        falls = [_fall(view, name, pool) for name, pool in rivals.lines.items()]
        panels.append(rivals.panel(Waterfall, falls=falls, zero_score=view.zero_score(rivals, seeds)))
    caption = (
        f"Every configuration's mean {view.metric.noun} on the tuning seeds, in the order of the grid within "
        "a row, and the share of configurations that diverged on some seed."
    )
    if any(fall.lacks_seeds.any() for panel in panels for fall in panel.falls):
        caption += f" A grey dot rests on fewer than the {len(seeds)} seeds."
    return view.chart(panels, caption)


def _fall(view: View, name: str, pool: Pool) -> Fall:
    ranking = view.stored.ranking(pool, view.stored.chooser(view.score))
    shown = ranking if view.metric.chooses else view.stored.ranking(pool, view.score)
    configs, diverged = ranking.order, ranking.diverged[ranking.order] > 0
    values = pool.configurations.values(configs)
    parameters = {key: [*map(pool.parameter(key).shown, each)] for key, each in values.items()}
    scores = np.where(diverged, view.metric.worst, shown.mean[configs])
    lacks_seeds = ~ranking.has_every_seed[configs] & ~diverged
    return Fall(name, scores, (configs + 0.5) / pool.size, lacks_seeds, parameters)


@dataclass
class Waterfall(Panel):
    falls: list[Fall]
    zero_score: float | None

    @property
    def needs(self) -> tuple[float, float]:
        names = min(max(width(fall.label) for fall in self.falls), _LONGEST_NAME)
        return 10 + names / 3, max(LINE * len(self.falls), 4)

    def rows(self, chart: Chart) -> Iterator[Rows]:
        for fall in self.falls:
            found = {
                "mean": fall.scores,
                "lacks_seeds": fall.lacks_seeds,
                "share_diverged": fall.share_diverged,
            }
            yield Rows(self.columns[fall.label], fall.parameters, found | {"zero_score": self.zero_score})

    def draw(self, axes: Axes, chart: Chart, palette: Palette) -> None:
        plain_axes(axes, grid="x")
        zeros = finite([self.zero_score] if shows_zero_score(chart.metric, self.zero_score) else [])
        low, high = self._range(chart.metric, zeros)
        set_range(axes, "x", chart.metric, low, high)
        axes.set(xlabel=chart.quantity, ylim=(len(self.falls) - 0.5, -0.5))
        name_ticks(axes.yaxis, [fall.label for fall in self.falls])
        shares = axes.secondary_yaxis("right", ylabel="diverged")
        name_ticks(shares.yaxis, [_percent(fall.share_diverged) for fall in self.falls])
        shares.spines[:].set_visible(False)
        shares.tick_params(right=False)
        if len(zeros):
            palette.zero_line(axes.axvline, zeros[0])
        for row, fall in enumerate(self.falls):
            _draw_fall(axes, fall, row, (low, high), chart, palette)

    def _range(self, metric: Metric, zeros: np.ndarray) -> list[float]:
        """It holds θ = 0 and the better half of the learners' bests. Far worse scores run off its end."""
        scores = finite(fall.scores for fall in self.falls)
        if not (len(scores) and metric.chooses):
            held = finite([scores, zeros]).tolist() or [0, 1]
            return [min(held), max(held)]
        distance = Distance.among(metric, [scores, zeros])
        values, zeros = distance(scores), distance(zeros)
        bests = np.sort(distance(finite(fall.scores[:1] for fall in self.falls)))
        middle = bests[(len(bests) - 1) // 2]
        ceiling = 3 * max(zeros[0], middle) if zeros.any() else max(1e3 * middle, 10)
        shown = np.append(values[values <= ceiling], zeros)
        high = shown.max() * (1.2 if values.max() > shown.max() else 1)
        # An exact solution's error is 0 or rounding, which no log scale could hold beside the others.
        low = min(shown[shown > 1e-12 * high], default=0) if metric.is_error else shown.min()
        return distance.scores(low * (0.7 if shown.min() < low else 1), high or 1)


def _draw_fall(
    axes: Axes, fall: Fall, row: int, limits: tuple[float, float], chart: Chart, palette: Palette
) -> None:
    x, y = np.clip(fall.scores, *limits), row + 0.7 * (fall.places - 0.5)
    is_shown = np.isclose(x, fall.scores, rtol=1e-9, atol=0)
    is_off = np.isfinite(fall.scores) & ~is_shown
    opacity = float(np.clip(8 / np.sqrt(is_shown.sum() + 1), 0.25, 0.8))
    own: Look = {"color": palette.looks[fall.label]["color"], "alpha": opacity}
    image: Look = {"rasterized": len(x) > _MOST_AS_SHAPES}
    short, whole = is_shown & fall.lacks_seeds, is_shown & ~fall.lacks_seeds
    palette.mark(axes, chart.fewer_seeds, x[short], y[short], _FEWER_SEEDS, **image)
    axes.plot(x[whole], y[whole], label=fall.label, **_DOT, **own, **image)
    for marker, off in ((CARETRIGHT, is_off & (fall.scores > x)), (CARETLEFT, is_off & (fall.scores < x))):
        palette.mark(axes, "off the scale", x[off], y[off], _OFF_SCALE | {"marker": marker}, **own | image)
    if is_shown[:1].any():
        palette.mark(axes, "best", x[0], row, _BEST)


def _percent(share: float) -> str:
    """Only none is 0%, and only all is 100%."""
    if np.isnan(share):
        return "not run"
    return "<1%" if 0 < share < 0.005 else ">99%" if 0.995 <= share < 1 else f"{share:.0%}"
