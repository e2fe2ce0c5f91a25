"""Rough costs on one core, to size tasks and to estimate a sweep before it runs."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from gtdsweep.core.area_steps import area_steps
from gtdsweep.core.scores import AREA, RESAMPLES
from gtdsweep.learners.engines.engine import Bundle, Cost
from gtdsweep.learners.prepared import PreparedLearner
from gtdsweep.sweep.model import Group, Sweep

_FREE_AREA_SECONDS = 1.0
_FOR_OWN_CODE = 5  # times as long, since a plain read will not replay those cells
_RERUNS = 1.4  # how much longer cells take with their areas, since the rough ones run again


@dataclass(frozen=True)
class Work:
    """The seconds that some configurations of a group take on one seed, if none diverges."""

    cell: float  # for each of them, in a large batch
    batch: float  # for sampling the seed and driving a batch through it, however few its cells
    bundles: list[Bundle]  # their rows count through the configurations
    learning: np.ndarray  # for each bundle's steps, and for a further batch if it cannot join the one before
    solving: np.ndarray  # for each bundle's solves
    scored_steps: np.ndarray  # after each of which the weights are wanted

    def seconds(self, configs: float) -> float:
        return self.batch + self.cell * configs + self.learning.sum() + self.solving.sum()


def work_of(
    group: Group,
    configs: np.ndarray,
    learner: PreparedLearner,
    metric_count: int,
    scores_area: bool = True,
) -> Work:
    engine, width = learner.dense_engine, group.problem.width
    steps, checkpoints = group.problem.checkpoints[-1], np.trim_zeros(np.array(group.problem.checkpoints))
    glimpses = area_steps(steps)[1 : None if scores_area else 1]
    cost = learner.cost(group.axes, width)
    scoring = metric_count * (30e-9 + 2e-9 * width + 0.03e-9 * width**2)
    if (active := group.problem.active) is not None:
        cost = _sparse_cost(group, active, learner, cost)
        scoring = min(scoring, metric_count * 1e-6 * active)
    batch = steps * (0.3e-6 + 25e-9 * (active or width) + cost.per_batch) + len(checkpoints) * 40e-6
    batch += len(glimpses) * (2e-6 if learner.engine == "numba" and active is None else 40e-6)
    scored, reruns = np.concatenate([checkpoints, glimpses]), _RERUNS if scores_area else 1
    values = group.configurations.values(configs if engine.shared_by else [0])
    bundles = engine.bundles(learner.learner, values, width)
    states = [[values[name][each.rows[0]] for name in engine.shared_by if name in values] for each in bundles]
    starts_batch = [i > 0 and state != states[i - 1] for i, state in enumerate(states)]
    return Work(
        cell=reruns * ((steps + len(glimpses)) * cost.per_cell + len(scored) * scoring),
        batch=reruns * batch,
        bundles=bundles,
        learning=steps * np.array([each.per_step for each in bundles]) + batch * np.array(starts_batch),
        solving=len(scored) * np.array([each.per_checkpoint for each in bundles]),
        scored_steps=scored,
    )


def keeps_area(sweep: Sweep, work: Callable[[Group, np.ndarray, bool], Work]) -> bool:
    """Whether a submit scores `area`: if it selects by it, or if nobody would notice the time.

    `work` is given a group, some of its configurations, and whether their areas are scored.
    """
    if sweep.select.by == AREA:
        return True
    extra, are_built_in = 0.0, all(group.is_built_in for group in sweep.groups)
    most = _FREE_AREA_SECONDS * (1 if are_built_in else _FOR_OWN_CODE)
    for group in sweep.groups:
        without, with_area = (work(group, np.arange(group.size), each) for each in (False, True))
        extra += len(sweep.seeds) * (with_area.seconds(group.size) - without.seconds(group.size))
        resampling = bool(group.problem.units) * 100e-6 + 1e-9 * RESAMPLES * group.problem.units
        resampling += 3e-9 * group.problem.resampled_values
        rerun = with_area.seconds(1) - without.seconds(1) + resampling * len(with_area.scored_steps)
        if (extra := extra + (len(sweep.seeds) + sweep.holdout_count) * rerun) > most:
            return False
    return True


def dense_shares(group: Group, learner: PreparedLearner) -> dict[str, float]:
    """Return each reason why sparse steps cost as much as dense ones, with its share of the group's cells."""
    schemes, lambdas = (group.axes.get(name, (0.0,)) for name in ("optimizer", "lambda"))
    first, shares = group.configurations.values([0]), dict[str, float]()
    for scheme in schemes:
        for has_trace, count in Counter(each > 0 for each in lambdas).items():
            kind = {"optimizer": scheme, "lambda": float(has_trace)}
            cell = first | {name: np.array([value]) for name, value in kind.items() if name in first}
            if reason := learner.why_dense(cell):
                shares[reason] = shares.get(reason, 0) + count / len(lambdas) / len(schemes)
    return shares


def _sparse_cost(group: Group, active: int, learner: PreparedLearner, dense: Cost) -> Cost:
    """Average over the cells that skip inactive features and those for which the steps are made dense."""
    share = sum(dense_shares(group, learner).values())
    sparse = learner.sparse_engine.cost(learner.learner, active, traceless=True)
    return Cost(
        per_cell=share * dense.per_cell + (1 - share) * sparse.per_cell,
        per_batch=share * (dense.per_batch + 6e-9 * group.problem.width) + (1 - share) * sparse.per_batch,
    )
