"""Finding the one winner that is asked for, and its weights."""

import math
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from gtdsweep.analysis.filters import Filter
from gtdsweep.analysis.replay import learner_to_replay
from gtdsweep.analysis.stored import Across, StoredSweep
from gtdsweep.core.exceptions import InputError
from gtdsweep.core.notices import warn
from gtdsweep.core.scores import Score
from gtdsweep.envs.problem import Problem
from gtdsweep.sweep.model import Group
from gtdsweep.sweep.reloading import check_reads
from gtdsweep.value_function.features import mean_features
from gtdsweep.value_function.function import ValueFunction
from gtdsweep.worker.experiment import Task
from gtdsweep.worker.prediction import Prediction

_REFIT_STEPS = 2_000_000  # once its seeds have taken so many, a refit takes no more seeds
_SMALLER = "Choose another configuration with a filter, such as a smaller alpha."


def fit_winner(stored: StoredSweep, score: Score, across: Across, where: Mapping[str, Any]) -> ValueFunction:
    """θ is a mean over seeds. Errors are convex in θ, so it is no worse than the seeds are on average."""
    group = _only(stored.winning_groups(where, score, across, ["seed"]), stored.sweep.tune)
    wanted = Filter(where, [*stored.frames.columns, "seed"])
    seeds = [seed for seed in stored.sweep.seeds if wanted.accepts("seed", seed)]
    if not seeds or (group.problem.per_seed and seeds[1:]):
        cause = "Each seed has a problem of its own" if seeds else "The sweep has no such tuning seed"
        raise InputError(f"{cause}. Choose one with a filter, as in seed={stored.sweep.seeds[0]}.")
    runs = stored.group_runs(group, seeds, ["weights"])
    if runs.diverged.any():
        raise InputError(f"{group.label} diverged, so it has no value function. {_SMALLER}")
    check_reads(group.problem.env, group.problem)
    problem, metric = stored.registry.problem(group.problem.on_seed(seeds[0])), stored.chooser(score).metric
    measure = problem.measures[metric.name]
    weights = runs["weights"][0]
    if metric.loss(measure(weights.mean(axis=0))) > metric.loss(measure(problem.theta0)):
        warn(f"{group.label} ends with a worse {metric} than it starts with, so do not trust its values.")
    if problem.unsplit is not problem:
        # The refit learns from the held-out rows too, and a rare reward may be in those alone.
        parts = measure, problem.held_out.measures[metric.name]

        def loss(thetas: np.ndarray) -> float:
            return float(max(np.max(metric.loss(part(thetas))) for part in parts))

        # A slow divergence stops short of the usual limit.
        limit = max(loss(problem.theta0), loss(weights) + abs(loss(weights)))
        weights = _refitted(stored, group, problem, seeds)
        if not (np.isfinite(weights).all() and loss(weights) <= limit):
            raise InputError(
                f"{group.label} diverged when it was fitted again on all the log's rows. {_SMALLER}"
            )
    features = mean_features(problem)
    return ValueFunction(features, weights.mean(axis=0)[: features.width])


def _only(groups: Sequence[Group], tuned: Collection[str]) -> Group:
    names = dict.fromkeys(name for each in groups for name in each.columns if name not in ("learner", *tuned))
    values = {name: list(dict.fromkeys(each.columns.get(name) for each in groups)) for name in names}
    if groups[1:]:
        choices = [f"{name} ({_listed(each)})" for name, each in values.items() if each[1:]]
        raise InputError(
            f"{len(groups):,} winners match, and a value function needs one. Filter by "
            f"{' and '.join(choices)}, with a keyword in Python or with --where KEY=VALUE."
        )
    return groups[0]


def _listed(values: list[Any]) -> str:
    return ", ".join([*map(str, values[:5]), *(["…"] if values[5:] else [])])


def _refitted(stored: StoredSweep, group: Group, split: Problem, seeds: list[int]) -> np.ndarray:
    """Run for as long as in the sweep, and on to the end of a pass, so that every row counts alike."""
    problem, (learner, parameters) = split.unsplit, learner_to_replay(group, stored.registry)
    rows = problem.sampler.experience.bounds[-1]  # type: ignore[attr-defined]
    steps = int(rows * math.ceil(group.problem.checkpoints[-1] / rows))
    problem.resampled = {}  # no interval is wanted
    experiment = Prediction(problem, learner, (steps,), scores_area=False)
    task = Task(experiment, parameters, tuple(seeds[: math.ceil(_REFIT_STEPS / steps)]), keep_curves=True)
    with threadpool_limits(1):  # as on a worker
        return task.run()["weights"]
