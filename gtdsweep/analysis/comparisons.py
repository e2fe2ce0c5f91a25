"""Winners set against one another by paired tests: against a baseline, or each problem's leader."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from gtdsweep.analysis.best import ranked_rows
from gtdsweep.analysis.filters import Filter
from gtdsweep.analysis.winners import ProblemNames, Winner, baseline_for, baseline_label, by_problem
from gtdsweep.core.columns import Standing
from gtdsweep.core.exceptions import InputError
from gtdsweep.core.metric import Metric
from gtdsweep.core.scores import CONFIDENCE
from gtdsweep.sweep.pools import Pool
from gtdsweep.tuning.estimates import UNKNOWN, Estimate, p_values
from gtdsweep.tuning.statistics import ranks

if TYPE_CHECKING:
    from gtdsweep.analysis.query import Query


def comparison_table(query: "Query", baseline: str | None, holm: bool) -> pa.Table:
    label, contests = _contests(query, baseline)
    pairs = []
    for pools, other in contests:
        if rivals := [pool for pool in pools if pool.label != label]:
            base = Winner(query.stored, other, query.score)
            pairs += [(Winner(query.stored, pool, query.score), base) for pool in rivals]
    if not pairs:
        raise InputError(f"There is no other learner to compare with the baseline, {label}.")
    gaps, tables = [ours.minus(base) for ours, base in pairs], []
    for (ours, base), gap, p_value in zip(pairs, gaps, p_values(gaps, holm), strict=True):
        lost = "the baseline diverged" if ours.held_out.is_finite else "diverged"
        values = {
            "baseline": label,
            "holdout": ours.held_out.mean,
            "baseline_holdout": base.held_out.mean,
            **_test_columns(gap, p_value),
            "verdict": _verdict(query.score.metric, gap, p_value) if gap.is_finite else lost,
            "samples": pa.scalar(ours.samples_to_match(base), pa.int64()),
            "baseline_samples": pa.scalar(base.samples_to_match(base), pa.int64()),
        }
        configs = np.array([0]) if ours.single else None
        tables.append(query.frames.table(ours.single or ours.pool, configs, _one_row(values)))
    return pa.concat_tables(tables)


def leaderboard_table(query: "Query", baseline: str | None, holm: bool) -> pa.Table:
    stored, metric, names, rows = query.stored, query.score.metric, ProblemNames(query.sweep), []
    if baseline is not None:
        metric.check_has_ratios("A leaderboard's baseline", "Use `compare`, which subtracts them.")
    places: dict[str, list[float]] = {}
    for pools, other in _contests(query, baseline)[1]:
        rivals = [Winner(stored, pool, query.score) for pool in pools]
        base = None if baseline is None else Winner(stored, other, query.score)
        # The tuning seeds alone choose the leader. Of equal scores, the first in the sweep leads.
        sound = (each for each in rivals if each.single)
        leader = min(sound, key=lambda each: each.ranking.loss[each.ranking.winner], default=None)
        losses = metric.loss(np.array([each.held_out.mean for each in rivals]))
        for each, place in zip(rivals, ranks(losses), strict=True):
            places.setdefault(each.pool.label, []).append(place)
            rows.append((each, leader, base, place, names.of(pools[0])))
    if not rows:
        raise InputError("No learner matches the filter.")
    gaps = [ours.minus(leader) if leader and ours is not leader else UNKNOWN for ours, leader, *_ in rows]
    tables = []
    for (ours, leader, base, place, name), gap, p_value in zip(rows, gaps, p_values(gaps, holm), strict=True):
        configs, own = ranked_rows(stored, ours.ranking, [ours.held_out if ours.single else UNKNOWN])
        del own["p_best"], own["rank"]  # here they would be taken for a learner's chances and place
        first = {"problem": name, "standing": _standing(ours, leader, _verdict(metric, gap, p_value))}
        last = {column: own.pop(column) for column in ("at_edge", "note")}
        values = {
            "leader": pa.scalar(leader.pool.label if leader else None, pa.string()),
            **_test_columns(gap, p_value),
            "problem_rank": place,
            **(_relative(ours, base) if base else {}),
            "mean_rank": np.mean(places[ours.pool.label]),
        }
        tables.append(query.frames.table(ours.pool, configs, _one_row(first) | own | _one_row(values) | last))
    return pa.concat_tables(tables)


def _contests(query: "Query", baseline: str | None) -> tuple[str, list[tuple[list[Pool], Pool]]]:
    """Return the baseline's label, and for each problem the matching pools with the baseline's."""
    everything = query.stored.pools_to_rank({}, query.score, query.across)
    if query.sweep.holdout_count < 2:
        raise InputError("A comparison needs held-out seeds. Submit with holdout_seeds of 2 or more.")
    label, wanted = baseline_label(everything, baseline), Filter(query.where, query.frames.columns)
    baselines = by_problem(pool for pool in everything if pool.label == label)
    return label, [
        (pools, baseline_for(pools[0], baselines[problem][0], wanted))
        for problem, pools in by_problem(query.stored.pools(query.where, across=query.across)).items()
    ]


def _verdict(metric: Metric, gap: Estimate, p_value: float) -> str:
    if not p_value < 1 - CONFIDENCE:
        return Standing.TIED.value
    return Standing.BETTER.value if metric.sign * gap.mean < 0 else Standing.WORSE.value


def _standing(ours: Winner, leader: Winner | None, verdict: str) -> str:
    if not (leader and ours.held_out.is_finite):
        return Standing.DIVERGED.value
    if ours is leader:
        return Standing.LEADER.value
    return verdict if leader.held_out.is_finite else Standing.BETTER.value


def _test_columns(gap: Estimate, p_value: float) -> dict[str, float]:
    names = "difference", "difference_low", "difference_high", "p_value"
    return dict(zip(names, (*gap.interval(), p_value), strict=True))


def _relative(ours: Winner, base: Winner) -> dict[str, Any]:
    """Nothing is relative to a baseline that diverged, or whose error is 0."""
    ratio = low = high = np.nan
    if ours.single and 0 < base.held_out.mean < np.inf:
        ratio = ours.held_out.mean / base.held_out.mean
        if ours.held_out.is_finite:
            low, high = ours.held_out.ratio_interval(base.held_out)
    return {"baseline": base.pool.label, "relative": ratio, "relative_low": low, "relative_high": high}


def _one_row(values: Mapping[str, Any]) -> dict[str, Any]:
    return {name: np.array([v]) if isinstance(v, float) else pa.array([v]) for name, v in values.items()}
