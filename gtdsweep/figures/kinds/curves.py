"""Each winner's learning curve."""

import numpy as np
from matplotlib.axes import Axes

from gtdsweep.analysis.estimating import curve_interval
from gtdsweep.core.scores import companions
from gtdsweep.figures.chart import Chart
from gtdsweep.figures.lines import Lines, Series
from gtdsweep.figures.scales import is_spaced_by_ratio, scale_axis
from gtdsweep.figures.view import View, averaging, whose_winners
from gtdsweep.sweep.model import Sweep


def in_report(sweep: Sweep) -> list[dict[str, str]]:
    return [{}, *({"metric": metric.name, "by": by} for metric, by in companions(sweep.metrics))]


def chart(view: View) -> Chart:
    """A pool has one panel with its mean curves, unless its problems have different checkpoints."""
    seeds, panels = view.seeds(), []
    pools = [each for pool in view.pools(["seed"]) for each in ([pool] if pool.checkpoints else pool.apart())]
    for rivals in view.panels(pools):
        panel = rivals.panel(
            Curves, xlabel="Steps", x_column="step", zero_score=view.zero_score(rivals, seeds)
        )
        for name, pool in rivals.lines.items():
            if single := view.shown_winner(name, pool, panel):
                runs = view.stored.runs(single, seeds, view.score)
                panel.note_divergence(name, runs.diverged)
                curve = curve_interval(view.stored, runs, view.metric)
                panel.series.append(Series(name, np.array(pool.checkpoints), *curve))
        panels.append(panel)
    caption = f"Each winner's learning curve: {averaging(seeds)}.{whose_winners(pools)}"
    return view.chart(panels, caption, view.metric.title[0].upper() + view.metric.title[1:] + view.unit)


class Curves(Lines):
    def crossed(self) -> list[Series]:
        return []  # a curve that diverges just ends

    def needed(self, sound: list[np.ndarray]) -> list[float]:
        return [*super().needed(sound), np.median([each[0] for each in sound])] if sound else []

    def reach(self, has_diverged: bool) -> float:
        return 100 if has_diverged else 2

    def scale_x(self, axes: Axes, values: np.ndarray) -> None:
        if is_spaced_by_ratio(values):
            scale_axis(axes, "x", values, is_log=True)
        else:
            super().scale_x(axes, values)
            axes.set_xlim(0, values[-1] * 1.03)
