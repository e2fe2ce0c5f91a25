"""The score against the count of noise features."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from gtdsweep.analysis.estimating import estimate
from gtdsweep.analysis.query import Query
from gtdsweep.core.columns import ROLES, Role
from gtdsweep.core.exceptions import InputError
from gtdsweep.figures.chart import Chart
from gtdsweep.figures.lines import Lines, Series
from gtdsweep.figures.looks import Palette
from gtdsweep.figures.scales import scale_axis
from gtdsweep.figures.titles import without
from gtdsweep.figures.view import Subject, View, agreed, averaging
from gtdsweep.sweep.model import Sweep
from gtdsweep.sweep.pools import Pool

_COUNT = "noise_features"


class _Point(NamedTuple):
    """One learner at one count of noise features."""

    subject: Subject
    zero_score: float
    measure: Callable[[], Sequence[float]]  # returns the mean and the ends of its interval


class Noise(Lines):
    def scale_x(self, axes: Axes, values: np.ndarray) -> None:
        scale_axis(axes, "x", values, is_log=False)

    def draw_series(self, axes: Axes, series: Series, share: float, chart: Chart, palette: Palette) -> None:
        self.draw_points(axes, series, share, palette.line(series.label))


def in_report(sweep: Sweep) -> list[dict[str, str]]:
    return [{}] if len({each.problem.noise.features for each in sweep.transfers or sweep.groups}) > 1 else []


def chart(view: View) -> Chart:
    sweep = view.sweep
    if view.hue == _COUNT:
        raise InputError(f"A noise figure has {_COUNT} on its x axis. Give --hue another column.")
    lines: dict[str, tuple[Subject, dict[int, _Point]]] = {}
    for point in _transferred(view) if sweep.transfers else _retuned(view):
        subject = point.subject._replace(problem=without(_COUNT, point.subject.problem), peers=())
        lines.setdefault(repr(subject), (subject, {}))[1][point.subject.problem[_COUNT]] = point
    peers = [subject.problem for subject, _ in lines.values()]
    panels = []
    for rivals in view.bounded(
        view.arranged((each._replace(peers=peers), at) for each, at in lines.values())
    ):
        panel = rivals.panel(Noise, xlabel="Noise features", x_column=_COUNT)
        for name, points in rivals.lines.items():
            panel.series.append(_series(name, {count: point.measure() for count, point in points.items()}))
        panel.notes = {each.label: "diverged" for each in panel.series if np.isinf(each.mean).all()}
        ats = rivals.lines.values()
        zeros = {n: agreed(at[n].zero_score for at in ats if n in at) for n in set().union(*ats)}
        if None not in zeros.values():
            panel.zero_score = _series("", {count: (zero, np.nan, np.nan) for count, zero in zeros.items()})
        panels.append(panel)
    is_tuned_once = sweep.transfers or _COUNT in view.stored.across(view.across)
    who = "Each winner, run unchanged" if is_tuned_once else "The winner tuned"
    caption = f"{who} at each count of noise features: {averaging(sweep.transfer_seeds)}."
    return view.chart(panels, caption)


def _transferred(view: View) -> list[_Point]:
    if view.stored.across(view.across) != view.sweep.across:
        raise InputError(
            "The transfers ran the winners of the sweep's own pools, so --across cannot change them."
        )
    if view.hue and (view.hue in view.sweep.across or view.hue not in view.stored.frames.problem_columns):
        raise InputError(
            f"The transfers ran one winner for all values of {view.hue}, so it cannot be the hue."
        )
    table = Query(view.stored, *view.score, where=view.where).transfer()
    if table[_COUNT].isna().any():
        raise InputError(f"The transfers are pooled across {_COUNT}, so there is no count to draw them at.")
    names = [name for name, role in table.attrs[ROLES].items() if role == Role.PROBLEM]
    return [
        _Point(
            Subject(
                row["label"],
                {name: None if pd.isna(row[name]) else row[name] for name in names},
                (),
                1 if table.attrs[ROLES].get("problems") != Role.MEASURE else row["problems"],
            ),
            row["zero_score"],
            partial(tuple, [row["holdout"], row["holdout_low"], row["holdout_high"]]),
        )
        for row in table.to_dict("records")
    ]


def _retuned(view: View) -> list[_Point]:
    results, seeds = view.stored, view.sweep.transfer_seeds

    def measure(pool: Pool) -> Sequence[Any]:
        if winner := results.winner(pool, view.score):
            return estimate(results, winner, seeds, view.score).interval()
        return view.missing_score(pool), np.nan, np.nan

    # Where the count of noise features is itself pooled, the pool's one winner is shown at each count.
    pools = [each for pool in view.pools() for each in pool.split_by(_COUNT)]
    return [
        _Point(view.subject(each), each.zero_score(view.metric, seeds), partial(measure, each))
        for each in pools
    ]


def _series(label: str, scores: dict[int, Sequence[Any]]) -> Series:
    counts = sorted(scores)
    return Series(label, np.array(counts), *np.array([scores[count] for count in counts], dtype=float).T)
