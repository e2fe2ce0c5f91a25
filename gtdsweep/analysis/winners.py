"""Tables that set winners beside one another, or on other problems."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from gtdsweep.analysis.estimating import estimate
from gtdsweep.analysis.filters import Filter
from gtdsweep.analysis.measures import (
    ALL_DIVERGED,
    difference_columns,
    holdout_columns,
    one_row,
    paired_verdict,
    samples_columns,
)
from gtdsweep.analysis.stored import StoredSweep
from gtdsweep.core.columns import tuned_column
from gtdsweep.core.exceptions import InputError, suggest
from gtdsweep.core.scores import Score
from gtdsweep.sweep.model import Sweep
from gtdsweep.sweep.pools import Pool, pools_of, transfer_targets
from gtdsweep.tuning.estimates import Estimate, difference, p_values
from gtdsweep.tuning.pooling import PooledCells
from gtdsweep.tuning.ranking import Ranking

if TYPE_CHECKING:
    from gtdsweep.analysis.query import Query

_ONLY_CONFIG = np.array([0])
_NOT_HELD_OUT = "scored on the tuning seeds, as none is held out"


def comparison_table(query: "Query", baseline: str | None, holm: bool) -> pa.Table:
    stored, sweep, score, where, across = query.stored, query.sweep, query.score, query.where, query.across
    everything = stored.pools_to_rank({}, score, across)
    check_held_out(sweep)
    label = baseline_label(everything, baseline)

    def held_out(pool: Pool) -> tuple[Estimate, PooledCells | None]:
        winner = _final_winner(stored, pool, score)
        runs = stored.runs(winner, sweep.holdout_seeds, score) if winner else None
        return held_out_estimate(stored, winner, score), runs

    rivals = by_problem(pool for pool in stored.pools(where, across=across) if pool.label != label)
    wanted, rows = Filter(where, stored.frames.columns), []
    for other in (pool for pool in everything if pool.label == label):
        if pools := rivals.get(repr(other.problem_columns)):
            base = held_out(baseline_for(pools[0], other, wanted))
            rows += [(pool, *held_out(pool), *base) for pool in pools]
    if not rows:
        raise InputError(f"There is no other learner to compare with the baseline, {label}.")
    differences, tables = [difference(ours, theirs, score.metric.ideal) for _, ours, _, theirs, _ in rows], []
    for row, gap, p_value in zip(rows, differences, p_values(differences, holm), strict=True):
        pool, ours, runs, theirs, their_runs = row
        lost = "the baseline diverged" if ours.is_finite else "diverged"
        values = {"baseline": label, "holdout": ours.mean, "baseline_holdout": theirs.mean}
        values |= difference_columns(gap) | {"p_value": p_value}
        values["verdict"] = paired_verdict(score.metric, gap.mean, p_value) if gap.is_finite else lost
        columns = one_row(values) | samples_columns(runs, their_runs, score.metric)
        tables.append(
            stored.frames.table(runs.pool if runs else pool, _ONLY_CONFIG if runs else None, columns)
        )
    return pa.concat_tables(tables)


def held_out_estimate(stored: StoredSweep, winner: Pool | None, score: Score) -> Estimate:
    """It is infinite where there is no winner."""
    seeds = stored.sweep.transfer_seeds
    return (
        estimate(stored, winner, seeds, score)
        if winner
        else Estimate(np.full(len(seeds), score.metric.worst))
    )


def check_held_out(sweep: Sweep) -> None:
    if sweep.holdout_count < 2:
        raise InputError("A comparison needs held-out seeds. Submit with holdout_seeds of 2 or more.")


def by_problem(pools: Iterable[Pool]) -> dict[str, list[Pool]]:
    """Gather the pools that are rivals, because they have the same problems."""
    rivals: dict[str, list[Pool]] = {}
    for pool in pools:
        rivals.setdefault(repr(pool.problem_columns), []).append(pool)
    return rivals


def baseline_for(rival: Pool, baseline: Pool, wanted: Filter) -> Pool:
    """A filter on parameters applies to those that the baseline has, unless it would leave no value."""
    problems = [group.problem for group in rival.groups]
    return (wanted.narrow_axes(baseline) or baseline).keeping(lambda group: group.problem in problems)


def final_ranking(stored: StoredSweep, pool: Pool, score: Score) -> Ranking:
    ranking = stored.ranking(pool, score)
    if not (ranking.has_every_seed.all() or (stored.sweep.halving and stored.is_tuned)):
        raise InputError(
            f"{pool.label} has no winner yet, as some of its cells are missing. Finish the sweep."
        )
    return ranking


def _final_winner(stored: StoredSweep, pool: Pool, score: Score) -> Pool | None:
    winner = final_ranking(stored, pool, score).winner
    return None if winner is None else pool.only(winner)


def baseline_label(pools: Sequence[Pool], baseline: str | None) -> str:
    labels = list(dict.fromkeys(pool.label for pool in pools))
    if baseline is None:
        return labels[0]
    exact = [label for label in labels if label == baseline]
    alike = [label for label in labels if label.casefold() == baseline.casefold()]
    named = list(dict.fromkeys(pool.label for pool in pools if pool.learner.name == baseline.casefold()))
    if len(matches := exact or alike or named) != 1:
        raise InputError(f"{baseline!r} is not one label of the sweep. {suggest(baseline, labels)}")
    return matches[0]


def transfer_table(stored: StoredSweep, score: Score, where: Mapping[str, Any]) -> pa.Table:
    """Winners are chosen by the sweep's `select`, and `score` says what is measured."""
    sweep, frames = stored.sweep, stored.frames
    if not sweep.transfers:
        raise InputError(f"The sweep {sweep.name!r} has no `transfer` section.")
    pairs = [(sweep.groups[each.group].columns, each.problem.columns) for each in sweep.transfers]
    changed = [name for name in frames.problem_columns if any(a.get(name) != b.get(name) for a, b in pairs)]
    wanted, pools, tables = Filter(where, frames.columns), pools_of(sweep), []
    winners = [_final_winner(stored, pool, sweep.select) for pool in pools]
    origins = [winner or _first_candidate(pool) for winner, pool in zip(winners, pools, strict=True)]
    for winner, tuned, targets in zip(winners, origins, transfer_targets(sweep, origins), strict=True):
        origin = {
            tuned_column(name): pa.repeat(frames.scalar(name, tuned.columns.get(name)), 1) for name in changed
        }
        for problems in targets:
            if moved := wanted.narrow(tuned.moved_to(problems)):
                values = origin | _transferred(stored, moved, score, has_winner=bool(winner))
                tables.append(frames.table(moved, _ONLY_CONFIG if winner else None, values))
    if not tables:
        raise InputError("No transfer matches the filter.")
    return pa.concat_tables(tables)


def _first_candidate(pool: Pool) -> Pool:
    return pool.keeping(lambda group: group.problem in pool.problems)


def _transferred(stored: StoredSweep, moved: Pool, score: Score, has_winner: bool) -> dict[str, Any]:
    sweep = stored.sweep
    zero_score = moved.zero_score(score.metric, sweep.transfer_seeds)
    values = holdout_columns(
        score.metric, [held_out_estimate(stored, moved if has_winner else None, score)], zero_score
    )
    notes = values.pop("note")
    if not sweep.holdout_count:
        notes = [notes[0].replace("held-out ", ""), _NOT_HELD_OUT]
    return values | {
        "zero_score": [zero_score],
        "note": ["; ".join(filter(None, notes)) if has_winner else ALL_DIVERGED],
        **({"problems": [len(moved.problems)]} if sweep.across else {}),
    }
