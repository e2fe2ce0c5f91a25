"""Every learner's winner on every problem, and how it stands against that problem's leader."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from gtdsweep.analysis.filters import Filter
from gtdsweep.analysis.leaders import ranked_columns
from gtdsweep.analysis.measures import difference_columns, one_row, paired_verdict
from gtdsweep.analysis.problem_names import ProblemNames
from gtdsweep.analysis.stored import StoredSweep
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

if TYPE_CHECKING:
    from gtdsweep.analysis.query import Query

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


def leaderboard_table(query: "Query", baseline: str | None, holm: bool) -> pa.Table:
    stored, score, where, across = query.stored, query.score, query.where, query.across
    everything, wanted = stored.pools_to_rank({}, score, across), Filter(where, stored.frames.columns)
    check_held_out(stored.sweep)
    if baseline is not None:
        score.metric.check_has_ratios("A leaderboard's baseline", "Use `compare`, which subtracts them.")
    label = None if baseline is None else baseline_label(everything, baseline)
    baselines = by_problem(pool for pool in everything if pool.label == label)
    contests = {
        problem: _Contest([_entry(stored, pool, score) for pool in pools], score.metric)
        for problem, pools in by_problem(stored.pools(where, across=across)).items()
    }
    if not contests:
        raise InputError("No learner matches the filter.")
    tests = iter(p_values([each.gap(entry) for each in contests.values() for entry in each.entries], holm))
    places: dict[str, list[float]] = {}
    for contest in contests.values():
        for entry, place in zip(contest.entries, contest.places(), strict=True):
            places.setdefault(entry.pool.label, []).append(place)
    names, rows = ProblemNames(stored.sweep), []
    for problem, contest in contests.items():
        first, leader = contest.entries[0].pool, contest.leader
        if label is not None:
            other = baseline_for(first, baselines[problem][0], wanted)
            theirs = _held_out(stored, final_ranking(stored, other, score), score)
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
            rows.append(_row(stored, entry, values))
    return pa.concat_tables(rows)


def _entry(stored: StoredSweep, pool: Pool, score: Score) -> _Entry:
    ranking = final_ranking(stored, pool, score)
    held_out = _held_out(stored, ranking, score)
    shown = UNKNOWN if ranking.winner is None else held_out
    configs, columns = ranked_columns(stored, ranking, score, ranking.order[:1], [shown])
    return _Entry(pool, configs, {k: v for k, v in columns.items() if k not in _ABOUT_ONE_GRID}, held_out)


def _held_out(stored: StoredSweep, ranking: Ranking, score: Score) -> Estimate:
    return held_out_estimate(
        stored, None if ranking.winner is None else ranking.pool.only(ranking.winner), score
    )


def _relative(entry: _Entry, label: str, theirs: Estimate) -> dict[str, Any]:
    """Nothing is relative to a baseline that diverged, or whose error is 0."""
    ratio = low = high = np.nan
    if 0 < theirs.mean < np.inf:
        ratio = entry.columns["holdout"][0] / theirs.mean
        if entry.held_out.is_finite:
            low, high = entry.held_out.ratio_interval(theirs)
    return {"baseline": label, "relative": ratio, "relative_low": low, "relative_high": high}


def _row(stored: StoredSweep, entry: _Entry, values: dict[str, Any]) -> pa.Table:
    columns = one_row(values)
    first = {name: columns[name] for name in ("problem", "standing")}
    last = {name: entry.columns[name] for name in ("at_edge", "note")}
    middle = {name: column for name, column in entry.columns.items() if name not in last}
    return stored.frames.table(entry.pool, entry.configs, first | middle | columns | last)
