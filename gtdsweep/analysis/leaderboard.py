"""Every learner's winner on every problem, and how it stands against that problem's leader."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from gtdsweep.analysis.filters import Filter
from gtdsweep.analysis.leaders import ranked_columns
from gtdsweep.analysis.measures import difference_columns, one_row, paired_verdict
from gtdsweep.analysis.problem_names import ProblemNames
from gtdsweep.analysis.reading import Reading
from gtdsweep.analysis.winners import (
    baseline_for,
    baseline_label,
    by_problem,
    check_held_out,
    final_ranking,
    held_out_estimate,
)
from gtdsweep.core.columns import Standing
from gtdsweep.core.exceptions import InputError
from gtdsweep.core.metric import Metric
from gtdsweep.core.scores import Score
from gtdsweep.sweep.pools import Pool
from gtdsweep.tuning.estimates import UNKNOWN, Estimate, difference, p_values
from gtdsweep.tuning.ranking import Ranking
from gtdsweep.tuning.statistics import ranks

_ABOUT_ONE_GRID = ("p_best", "rank")  # here they would be taken for a learner's chances and place


@dataclass(frozen=True)
class _Entry:
    """A pool's row of the best table, and its winner's held-out score, which is infinite if it has none."""

    pool: Pool
    configs: np.ndarray | None
    columns: dict[str, Any]
    held_out: Estimate


@dataclass(frozen=True)
class _Contest:
    """The rivals on one problem."""

    entries: list[_Entry]
    metric: Metric

    @cached_property
    def leader(self) -> _Entry | None:
        """The tuning seeds alone choose it. Of equal scores, the first in the sweep leads."""
        winners = (entry for entry in self.entries if entry.configs is not None)
        return min(winners, key=lambda entry: self.metric.loss(entry.columns["score"][0]), default=None)

    def gap(self, entry: _Entry) -> Estimate:
        if not self.leader or entry is self.leader:
            return UNKNOWN
        return difference(entry.held_out, self.leader.held_out, self.metric.ideal)

    def standing(self, entry: _Entry, p_value: float) -> str:
        if not (self.leader and entry.held_out.is_finite):
            return Standing.DIVERGED.value
        if entry is self.leader:
            return Standing.LEADER.value
        if not self.leader.held_out.is_finite:
            return Standing.BETTER.value
        return paired_verdict(self.metric, self.gap(entry).mean, p_value)

    def places(self) -> np.ndarray:
        return ranks(self.metric.loss(np.array([entry.held_out.mean for entry in self.entries])))


def leaderboard_table(
    reading: Reading, score: Score, where: Mapping[str, Any], across: Any, holm: bool, baseline: str | None
) -> pa.Table:
    check_held_out(reading.sweep)
    if baseline is not None:
        score.metric.check_has_ratios("A leaderboard's baseline", "Use `compare`, which subtracts them.")
    everything, wanted = reading.pools({}, across=across), Filter(where, reading.frames.columns)
    label = None if baseline is None else baseline_label(everything, baseline)
    baselines = by_problem(pool for pool in everything if pool.label == label)
    contests = {
        problem: _Contest([_entry(reading, pool, score) for pool in pools], score.metric)
        for problem, pools in by_problem(reading.pools(where, across=across)).items()
    }
    if not contests:
        raise InputError("No learner matches the filter.")
    tests = iter(p_values([each.gap(entry) for each in contests.values() for entry in each.entries], holm))
    places: dict[str, list[float]] = {}
    for contest in contests.values():
        for entry, place in zip(contest.entries, contest.places(), strict=True):
            places.setdefault(entry.pool.label, []).append(place)
    names, rows = ProblemNames(reading.sweep), []
    for problem, contest in contests.items():
        first, leader = contest.entries[0].pool, contest.leader
        if label is not None:
            other = baseline_for(first, baselines[problem][0], wanted)
            theirs = _held_out(reading, final_ranking(reading, other, score), score)
        for entry, place, p_value in zip(contest.entries, contest.places(), tests, strict=False):
            values = {
                "problem": names.of(first),
                "standing": contest.standing(entry, p_value),
                "leader": pa.scalar(leader.pool.label if leader else None, pa.string()),
                **difference_columns(contest.gap(entry)),
                "p_value": p_value,
                "problem_rank": place,
                **({} if label is None else _relative(entry, label, theirs)),
                "mean_rank": np.mean(places[entry.pool.label]),
            }
            rows.append(_row(reading, entry, values))
    return pa.concat_tables(rows)


def _entry(reading: Reading, pool: Pool, score: Score) -> _Entry:
    ranking = final_ranking(reading, pool, score)
    held_out = _held_out(reading, ranking, score)
    shown = UNKNOWN if ranking.winner is None else held_out
    configs, columns = ranked_columns(reading, ranking, score, ranking.order[:1], [shown])
    return _Entry(pool, configs, {k: v for k, v in columns.items() if k not in _ABOUT_ONE_GRID}, held_out)


def _held_out(reading: Reading, ranking: Ranking, score: Score) -> Estimate:
    return held_out_estimate(
        reading, None if ranking.winner is None else ranking.pool.only(ranking.winner), score
    )


def _relative(entry: _Entry, label: str, theirs: Estimate) -> dict[str, Any]:
    """Nothing is relative to a baseline that diverged, or whose error is 0."""
    ratio = low = high = np.nan
    if 0 < theirs.mean < np.inf:
        ratio = entry.columns["holdout"][0] / theirs.mean
        if entry.held_out.is_finite:
            low, high = entry.held_out.ratio_interval(theirs)
    return {"baseline": label, "relative": ratio, "relative_low": low, "relative_high": high}


def _row(reading: Reading, entry: _Entry, values: dict[str, Any]) -> pa.Table:
    columns = one_row(values)
    first = {name: columns[name] for name in ("problem", "standing")}
    last = {name: entry.columns[name] for name in ("at_edge", "note")}
    middle = {name: column for name, column in entry.columns.items() if name not in last}
    return reading.frames.table(entry.pool, entry.configs, first | middle | columns | last)
