"""The rows that report a winner: on the problems where it was tuned, and on those it transfers to."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from gtdsweep.analysis.estimating import estimate, stored_estimate
from gtdsweep.analysis.filters import Filter
from gtdsweep.analysis.frames import Part
from gtdsweep.analysis.stored import StoredSweep
from gtdsweep.analysis.winners import Winner
from gtdsweep.core.columns import tuned_column
from gtdsweep.core.exceptions import InputError
from gtdsweep.core.metric import Metric
from gtdsweep.core.notices import warn
from gtdsweep.core.scores import Score, companions
from gtdsweep.sweep.pools import Pool, pools_of, transfer_targets
from gtdsweep.tuning.estimates import Estimate
from gtdsweep.tuning.pooling import read_pool
from gtdsweep.tuning.ranking import Ranking

_ALL_DIVERGED = "every configuration diverged"


def best_rows(stored: StoredSweep, ranking: Ranking, top: int) -> Part:
    """Held-out scores are NaN, unless the configuration wins now or once did."""
    pool, score, record, seeds = ranking.pool, ranking.score, stored.record, stored.sweep.holdout_seeds
    configs = ranking.order[: 1 if ranking.winner is None else top]
    are_stored = np.full(len(configs), bool(seeds))
    if len(configs) > 1:
        are_stored = (
            read_pool(record, "curves", pool, seeds[:1], [score.column], []).done[configs].any(axis=1)
        )
    missing = Estimate(np.full(len(seeds), np.nan))
    held_out = [
        stored_estimate(stored, pool.only(config), seeds, score) if is_stored else missing
        for config, is_stored in zip(configs, are_stored, strict=True)
    ]
    # A filter, or another score or pooling, may have a winner that the submit did not rerun.
    is_missing = ranking.winner is not None and np.isnan(held_out[0].scores).any()
    if is_missing and record.is_finished() and not record.failures():
        try:
            held_out[0] = estimate(stored, pool.only(configs[0]), seeds, score)
        except InputError as error:
            warn(f"The winner of {pool.label} has no held-out score. {error}")
    return ranked_rows(stored, ranking, held_out)


def ranked_rows(stored: StoredSweep, ranking: Ranking, held_out: Sequence[Estimate]) -> Part:
    """Give the leading configurations, whose held-out scores these are. With no winner, one row says why."""
    pool, metric, sweep, configs = ranking.pool, ranking.metric, stored.sweep, ranking.order[: len(held_out)]
    has_winner, count = ranking.winner is not None, len(configs)
    zero, held_out_zero = (pool.zero_score(metric, seeds) for seeds in (sweep.seeds, sweep.transfer_seeds))
    notes = []
    for config, each in zip(configs, held_out, strict=True):
        on_tuning = _against_zero(metric, ranking.mean[config], zero)
        note = on_tuning if np.isnan(each.mean) else _held_out_note(metric, each, held_out_zero)
        notes.append(_note(ranking, config, note))
    edges = ranking.edges(configs, only_gaining=sweep.widen) if has_winner else [[]] * count
    columns = {
        "score": ranking.mean[configs],
        "stderr": ranking.stderr[configs],
        **{each.column: stored.ranking(pool, each).mean[configs] for each in companions(sweep.metrics)},
        "seeds": ranking.seeds[configs],
        **_held_out_columns(metric, held_out),
        "p_best": ranking.p_best()[configs],
        "at_edge": pa.array(map(", ".join, edges), pa.string()),
        # It is read beside `holdout`, so it comes from the same data.
        "zero_score": np.full(count, held_out_zero if any(each.held_out for each in pool.problems) else zero),
        "rank": np.arange(1, count + 1),
        "note": pa.array(notes, pa.string()),
    }
    if pool.across:
        columns["problems"] = np.full(count, len(pool.problems))
    return configs if has_winner or not count else None, columns


def transfer_table(stored: StoredSweep, score: Score, where: Mapping[str, Any]) -> pa.Table:
    """Winners are chosen by the sweep's `select`, and `score` says what is measured."""
    sweep, frames = stored.sweep, stored.frames
    if not sweep.transfers:
        raise InputError(f"The sweep {sweep.name!r} has no `transfer` section.")
    pairs = [(sweep.groups[each.group].columns, each.problem.columns) for each in sweep.transfers]
    changed = [name for name in frames.problem_columns if any(a.get(name) != b.get(name) for a, b in pairs)]
    wanted, pools, tables = Filter(where, frames.columns), pools_of(sweep), []
    winners = [Winner(stored, pool, sweep.select).single for pool in pools]
    origins = [winner or _first_candidate(pool) for winner, pool in zip(winners, pools, strict=True)]
    for winner, tuned, targets in zip(winners, origins, transfer_targets(sweep, origins), strict=True):
        origin = {
            tuned_column(name): pa.repeat(frames.scalar(name, tuned.columns.get(name)), 1) for name in changed
        }
        for problems in targets:
            if moved := wanted.narrow(tuned.moved_to(problems)):
                values = origin | _transferred(stored, moved, score, has_winner=bool(winner))
                tables.append(frames.table(moved, np.array([0]) if winner else None, values))
    if not tables:
        raise InputError("No transfer matches the filter.")
    return pa.concat_tables(tables)


def _first_candidate(pool: Pool) -> Pool:
    return pool.keeping(lambda group: group.problem in pool.problems)


def _transferred(stored: StoredSweep, moved: Pool, score: Score, has_winner: bool) -> dict[str, Any]:
    seeds, metric = stored.sweep.transfer_seeds, score.metric
    found = (
        estimate(stored, moved, seeds, score) if has_winner else Estimate(np.full(len(seeds), metric.worst))
    )
    note = _held_out_note(metric, found, zero := moved.zero_score(metric, seeds))
    if not stored.sweep.holdout_count:
        notes = note.replace("held-out ", ""), "scored on the tuning seeds, as none is held out"
        note = "; ".join(filter(None, notes))
    columns = _held_out_columns(metric, [found])
    columns |= {"zero_score": [zero], "note": [note if has_winner else _ALL_DIVERGED]}
    return columns | ({"problems": [len(moved.problems)]} if stored.sweep.across else {})


def _held_out_columns(metric: Metric, estimates: Sequence[Estimate]) -> dict[str, Any]:
    mean, low, high = np.reshape([each.interval() for each in estimates], (-1, 3)).T
    if metric.ideal is not None:  # an interval over estimates ends at what is possible
        is_estimated = np.array([bool(each.units) for each in estimates], dtype=bool)
        low, high = (np.where(is_estimated & (metric.loss(x) < 0), metric.ideal, x) for x in (low, high))
    return {"holdout": mean, "holdout_low": low, "holdout_high": high}


def _note(ranking: Ranking, config: int, otherwise: str) -> str:
    run, diverged, seeds = ranking.seeds[config], ranking.diverged[config], ranking.scores.shape[1]
    if diverged and ranking.winner is None:
        return _ALL_DIVERGED + ("" if ranking.diverged.sum() == ranking.seeds.sum() else " on some seed")
    if diverged:
        return f"diverged on {diverged} of {run} seeds"
    return otherwise or (f"scored on only {run} of {seeds} seeds" if run < seeds else "")


def _held_out_note(metric: Metric, held_out: Estimate, zero_score: float) -> str:
    if np.isinf(held_out.mean):
        return f"diverged on {np.isinf(held_out.scores).sum()} of {len(held_out.scores)} held-out seeds"
    return _against_zero(metric, held_out.mean, zero_score)


def _against_zero(metric: Metric, mean: float, zero_score: float) -> str:
    """Where θ = 0 is the solution, as on Baird's star, nothing can beat it, and that is no fault."""
    zero = metric.loss(zero_score)
    can_be_beaten = metric.chooses and zero_score != metric.ideal and np.isfinite(zero)
    return "no better than θ = 0" if can_be_beaten and metric.loss(mean) >= zero - 1e-9 * abs(zero) else ""
