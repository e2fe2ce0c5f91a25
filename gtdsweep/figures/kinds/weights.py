"""Each winner's final weights, sorted by size: the real features, then the noise features."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from matplotlib.axes import Axes

from gtdsweep.envs.limits import MAX_FEATURES
from gtdsweep.figures.chart import Chart, Panel, Series, every_series
from gtdsweep.figures.lines import Lines
from gtdsweep.figures.looks import Look
from gtdsweep.figures.palette import Palette
from gtdsweep.figures.view import View, left_out, whose_winners
from gtdsweep.sweep.model import ProblemSpec, Sweep
from gtdsweep.sweep.pools import Pool
from gtdsweep.tuning.statistics import interval

_SPARSE_RANKS = 500
_MOST_APART = 24  # of a pool's problems
_SHADE: Look = {"color": "black", "alpha": 0.08, "linewidth": 0}
_SHADE_IN_LEGEND = _SHADE | {"linewidth": 7, "solid_capstyle": "butt"}


def in_report(sweep: Sweep) -> list[dict[str, str]]:
    return [{}]


def chart(view: View) -> Chart:
    seeds = view.seeds()
    pools = [each for pool in view.pools(["seed"]) for each in _parts(pool)]
    panels = view.panels(Weights, pools, xlabel="Weights, sorted by size")
    for panel in panels:
        shown = [(series, view.shown_winner(series)) for series in panel.series]
        panel.real = max((single or series.pool).problems[0].real_width for series, single in shown)
        for series, single in shown:
            if single:
                real, ranks = single.problems[0].real_width, _drawn_ranks(single.problems[0])
                sizes, diverged = _mean_sizes(view, single, seeds, ranks)
                if view.note_divergence(series, diverged):
                    places = np.where(ranks > real, ranks + panel.real - real, ranks)
                    series.fill("place", places, interval(sizes[~diverged].T, view.score.summary))
                    series.more = {"is_noise": ranks > real}
    caption = f"Each winner's final weights, sorted by size in every run: {view.averaging(seeds)}."
    return view.chart(
        panels, caption + left_out(panels) + whose_winners(pools), view.score.named("Final |θ|")
    )


def _parts(pool: Pool) -> list[Pool]:
    """Many problems with the same counts of features share a panel, as they do in other figures."""
    widths = ({(x.problem.real_width, x.problem.width) for x in alike} for alike in pool.candidates.values())
    return [pool] if len(pool.problems) > _MOST_APART and max(map(len, widths)) == 1 else pool.apart()


def _mean_sizes(
    view: View, single: Pool, seeds: Sequence[int], ranks: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return each seed's sizes at the ranks, as a mean over the problems, and whether it diverged on any."""
    problem, diverged = single.problems[0], np.zeros(len(seeds), dtype=bool)
    sizes = np.zeros((len(seeds), len(ranks)))
    for group in single.groups:
        runs = view.stored.group_runs(group, seeds, ["weights"])
        diverged |= runs.diverged[0]
        for seed in np.flatnonzero(~diverged):
            parts = np.split(np.abs(runs["weights"][0, seed, : problem.width]), [problem.real_width])
            sizes[seed] += np.concatenate([np.sort(part)[::-1] for part in parts])[ranks - 1]
    return sizes / len(single.groups), diverged


def _drawn_ranks(problem: ProblemSpec) -> np.ndarray:
    """Sorted sizes only fall, so a few ranks show the curve of very many."""
    if (real := problem.real_width) <= MAX_FEATURES:
        return np.arange(problem.width) + 1
    some = np.unique(np.geomspace(1, real, _SPARSE_RANKS).round().astype(int))
    return np.concatenate([some, np.arange(real, problem.width) + 1])


@dataclass
class Weights(Lines):
    real: int = 0  # the most real features that any line has, after which every line's noise weights start

    def scale_y(self, axes: Axes, alike: Sequence[Panel], chart: Chart, palette: Palette) -> None:
        series = [each for each in every_series(alike) if each.x is not None]
        width = max(each.x[-1] for each in series)
        largest = max(np.nanmax([each.mean, each.high]) for each in series) or 1
        axes.set(xlim=(0.5, width + 0.5), ylim=(-0.02 * largest, 1.04 * largest))
        if width > self.real:
            axes.axvspan(self.real + 0.5, width + 0.5, zorder=0, **palette.suited(_SHADE))
            palette.marks["noise features"] = palette.suited(_SHADE_IN_LEGEND)

    def scale_x(self, axes: Axes, values: np.ndarray) -> None:
        if self.real > MAX_FEATURES:
            axes.set_xscale("log")
        else:
            super().scale_x(axes, values)

    def draw_series(self, axes: Axes, series: Series, share: float, chart: Chart, palette: Palette) -> None:
        """A gap parts the real weights from the noise. No size is below 0, so no band is."""
        series = replace(series, low=np.maximum(series.low, 0))
        if (gap := np.searchsorted(series.x, self.real, side="right")) < len(series.x):
            parts = (series.x.astype(float), series.mean, series.low, series.high)
            x, mean, low, high = (np.insert(each, gap, np.nan) for each in parts)
            series = replace(series, x=x, mean=mean, low=low, high=high)
        super().draw_series(axes, series, share, chart, palette)
