"""The measured columns of each table, for one group or pool."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from gtdsweep.core.columns import Standing
from gtdsweep.core.metric import Metric
from gtdsweep.core.scores import CONFIDENCE, curve_column, stderr_column
from gtdsweep.store.cells import Cells
from gtdsweep.tuning.estimates import Estimate
from gtdsweep.tuning.pooling import PooledCells
from gtdsweep.tuning.ranking import Ranking
from gtdsweep.tuning.sensitivity import Sensitivity
from gtdsweep.tuning.statistics import mean_and_stderr

# Which configuration each row is (None for a row that is about no configuration), and the other columns.
Part = tuple[np.ndarray | None, dict[str, Any]]

ALL_DIVERGED = "every configuration diverged"


def cell_columns(cells: Cells, wanted: np.ndarray) -> Part:
    configs, seeds = np.nonzero(wanted)
    step = cells.diverged_at[wanted].astype(np.int64)
    columns = {"seed": cells.seeds[seeds], "diverged": step > 0, "diverged_at": np.ma.masked_equal(step, 0)}
    return configs, columns | {name: cells[name][wanted] for name in cells.kept}


def config_columns(cells: PooledCells, names: Sequence[str], selected: str) -> Part:
    done = cells.done
    configs = np.flatnonzero(done.any(axis=1))
    summary = {name: _over_seeds(cells[name][configs], done[configs]) for name in names}
    columns = {"score": summary[selected][0], "stderr": summary[selected][1]}
    columns |= {"seeds": done.sum(axis=1)[configs], "diverged": cells.diverged.sum(axis=1)[configs]}
    columns |= {name: mean for name, (mean, _) in summary.items()}
    return configs, columns | {stderr_column(name): stderr for name, (_, stderr) in summary.items()}


def _over_seeds(scores: np.ndarray, done: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A score that only some of a configuration's cells were stored with is null, not a mean of those."""
    is_whole = ~(np.isnan(scores) & done).any(axis=1, keepdims=True)
    return mean_and_stderr(np.where(done & is_whole, scores, np.nan))


def best_columns(
    ranking: Ranking,
    configs: np.ndarray,
    held_out: Sequence[Estimate],
    edges: list[str],
    zero_score: float,
    held_out_zero_score: float,
) -> Part:
    """A pool with no winner gets one row, with no parameters, that says why."""
    has_winner = ranking.winner is not None
    was_useless = _is_useless(ranking.metric, ranking.mean[configs], zero_score)
    holdout = holdout_columns(ranking.metric, held_out, held_out_zero_score, was_useless)
    notes, seeds = holdout.pop("note"), ranking.scores.shape[1]
    for row, config in enumerate(configs):
        if count := ranking.diverged[config]:
            everywhere = ranking.diverged.sum() == ranking.seeds.sum()
            alone = f"diverged on {count} of {ranking.seeds[config]} seeds"
            notes[row] = alone if has_winner else ALL_DIVERGED + ("" if everywhere else " on some seed")
        elif ranking.seeds[config] < seeds and not notes[row]:
            notes[row] = f"scored on only {ranking.seeds[config]} of {seeds} seeds"
    columns = {
        "score": ranking.mean[configs],
        "stderr": ranking.stderr[configs],
        "seeds": ranking.seeds[configs],
        **holdout,
        "p_best": ranking.p_best()[configs],
        "at_edge": pa.array(edges if has_winner else [""] * len(configs), pa.string()),
        "zero_score": np.full(len(configs), zero_score),
        "rank": np.arange(1, len(configs) + 1),
        "note": pa.array(notes, pa.string()),
    }
    return configs if has_winner or not len(configs) else None, columns


def holdout_columns(
    metric: Metric, estimates: Sequence[Estimate], zero_score: float, was_useless: np.ndarray | bool = False
) -> dict[str, Any]:
    """A configuration with a held-out seed missing gives nulls.

    Its note goes by `was_useless`, which says whether it failed to beat θ = 0 on the tuning seeds.
    """
    mean, low, high = np.reshape([each.interval() for each in estimates], (-1, 3)).T
    if metric.ideal is not None:  # an interval over estimates ends at what is possible
        is_estimated = np.array([bool(each.units) for each in estimates], dtype=bool)
        low, high = (np.where(is_estimated & (metric.loss(x) < 0), metric.ideal, x) for x in (low, high))
    useless = np.where(np.isnan(mean), was_useless, _is_useless(metric, mean, zero_score))
    notes = [
        f"diverged on {np.isinf(each.scores).sum()} of {len(each.scores)} held-out seeds"
        if np.isinf(each.mean)
        else "no better than θ = 0" * int(flat)
        for each, flat in zip(estimates, useless, strict=True)
    ]
    return {"holdout": mean, "holdout_low": low, "holdout_high": high, "note": notes}


def _is_useless(metric: Metric, means: np.ndarray, zero_score: float) -> np.ndarray:
    """Where θ = 0 is the solution, as on Baird's star, nothing can beat it, and that is no fault."""
    zero = metric.loss(zero_score)
    can_be_beaten = metric.chooses and zero_score != metric.ideal and np.isfinite(zero)
    return (metric.loss(means) >= zero - 1e-9 * abs(zero)) & can_be_beaten


def one_row(values: Mapping[str, Any]) -> dict[str, Any]:
    return {name: np.array([v]) if isinstance(v, float) else pa.array([v]) for name, v in values.items()}


def difference_columns(difference: Estimate) -> dict[str, float]:
    return dict(zip(("difference", "difference_low", "difference_high"), difference.interval(), strict=True))


def paired_verdict(metric: Metric, difference: float, p_value: float) -> str:
    if not p_value < 1 - CONFIDENCE:
        return Standing.TIED.value
    return Standing.BETTER.value if metric.sign * difference < 0 else Standing.WORSE.value


def samples_columns(runs: PooledCells | None, baseline: PooledCells | None, metric: Metric) -> dict[str, Any]:
    """None stands for a pool with no winner."""
    goal = _mean_losses(baseline, metric)[-1]
    return {
        name: pa.array([_samples_to_reach(each, metric, goal)], pa.int64())
        for name, each in (("samples", runs), ("baseline_samples", baseline))
    }


def _mean_losses(runs: PooledCells | None, metric: Metric) -> np.ndarray:
    if not (runs and runs.pool.checkpoints):
        return np.array([np.inf])
    return metric.loss(runs[curve_column(metric)][0].mean(axis=0))


def _samples_to_reach(runs: PooledCells | None, metric: Metric, goal: float) -> int | None:
    """Return the first checkpoint from which the mean curve stays at or under this loss."""
    if not (runs and runs.pool.checkpoints and np.isfinite(goal)):
        return None
    under = _mean_losses(runs, metric) <= goal
    stays = np.flatnonzero(np.logical_and.accumulate(under[::-1])[::-1])
    return runs.pool.checkpoints[stays[0]] if len(stays) else None


def sensitivity_columns(rows: Sequence[Sensitivity], has_names: bool) -> dict[str, Any]:
    """Only a sweep with an axis of names has the column `choices`."""
    names = ["parameter", "low", "high", *["choices"] * has_names, "importance", "near_best"]
    types = dict.fromkeys(names, pa.float64()) | {"parameter": pa.string(), "choices": pa.string()}
    return {
        name: pa.array([getattr(row, name) for row in rows], types[name], from_pandas=True) for name in names
    }


def curve_rows(runs: Cells, metrics: tuple[Metric, ...]) -> Part:
    steps = np.array(runs.group.problem.checkpoints)
    columns = {"seed": np.repeat(runs.seeds, len(steps)), "step": np.tile(steps, len(runs.seeds))}
    columns |= {metric.name: runs[curve_column(metric)].ravel() for metric in metrics}
    return np.zeros(len(columns["seed"]), dtype=int), columns


def weight_rows(runs: Cells) -> Part:
    problem = runs.group.problem
    features = np.tile(np.arange(problem.width), len(runs.seeds))
    columns = {
        "seed": np.repeat(runs.seeds, problem.width),
        "feature": features,
        "is_noise": features >= problem.real_width,
        "weight": runs["weights"].ravel(),
    }
    return np.zeros(len(features), dtype=int), columns
