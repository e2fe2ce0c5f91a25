"""Running stored cells again. Only the winners' curves are stored, and every other cell replays exactly."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
from threadpoolctl import threadpool_limits

from gtdsweep.core.columns import Rows
from gtdsweep.core.exceptions import InputError
from gtdsweep.core.scores import is_area
from gtdsweep.envs.limits import MAX_FEATURES
from gtdsweep.store import migration
from gtdsweep.store.cells import Cells
from gtdsweep.sweep.model import Group
from gtdsweep.version import NUMERICS

if TYPE_CHECKING:
    from gtdsweep.learners.prepared import PreparedLearner
    from gtdsweep.sweep.registry import Registry

_SIMULATED_STEP_SECONDS = 1e-3  # a slow one's, since timing it would mean making it and its values


def replay(runs: Cells, registry: "Registry") -> None:
    """Fill in the seeds that these runs of one configuration lack."""
    group = runs.group
    scores_area = any(map(is_area, runs.kept))
    for rows in replayed(group, runs.seeds, ~runs.done, registry, scores_area=scores_area, keep_curves=True):
        runs.add(migration.like_stored(group, rows))


def replayed(
    group: Group,
    seeds: np.ndarray,
    mask: np.ndarray,
    registry: "Registry",
    *,
    scores_area: bool,
    keep_curves: bool = False,
) -> Iterator[Rows]:
    """Run the cells that a mask marks, which has a row for each configuration and a column for each seed."""
    from gtdsweep.worker import EXPERIMENTS
    from gtdsweep.worker.experiment import Task

    problem, (learner, parameters) = group.problem, learner_to_replay(group, registry)
    # A task has one problem, and may return every weight.
    singly, alike = problem.per_seed or problem.width > MAX_FEATURES, dict[object, list[int]]()
    for column in np.flatnonzero(mask.any(axis=0)).tolist():
        alike.setdefault(column if singly else mask[:, column].tobytes(), []).append(column)
    for columns in alike.values():
        part, values = (
            tuple(seeds[columns].tolist()),
            {k: x[mask[:, columns[0]]] for k, x in parameters.items()},
        )
        with threadpool_limits(1):  # as on a worker
            prepared = registry.problem(problem.on_seed(part[0]))
            experiment = EXPERIMENTS[group.experiment](prepared, learner, problem.checkpoints, scores_area)
            rows = Task(experiment, values, part, keep_curves).run()
        yield rows


def replay_seconds(group: Group, mask: np.ndarray, registry: "Registry", metric_count: int) -> float:
    """Estimate the time that the marked cells take to run, with their areas."""
    from gtdsweep.worker import EXPERIMENTS

    learner, problem, configs = (
        registry.learner(group.learner),
        group.problem,
        np.flatnonzero(mask.any(axis=1)),
    )
    work = EXPERIMENTS[group.experiment].work(group, configs, learner, metric_count, scores_area=True)
    simulating = bool(problem.simulator) * problem.checkpoints[-1] * _SIMULATED_STEP_SECONDS
    return sum(work.seconds(count) + simulating for count in mask.sum(axis=0) if count)


def learner_to_replay(group: Group, registry: "Registry") -> tuple["PreparedLearner", Rows]:
    """Return a group's learner and parameters. Any that it has gained since are at their defaults."""
    from gtdsweep.learners.prepared import prepare
    from gtdsweep.learners.schemes import SCHEME_PARAMETERS
    from gtdsweep.sweep.reloading import changed, check_reads

    if group.numerics != NUMERICS:
        raise InputError(
            "Another version of gtdsweep made these cells. Submit the sweep again to replay them."
        )
    check_reads(group.problem.env, group.problem)
    check_reads(group.learner.name, group.learner)
    spec, learner = group.learner, registry.learner(group.learner)
    if not spec.built_in and prepare(learner.learner).identity != spec.identity:  # it may read new values
        if not spec.source:
            raise changed(spec.name)
        registry.forget_files()
        learner = registry.learner(spec)
    defaults = {
        each.name: np.full(group.size, float(each.stored(each.default)))
        for each in learner.learner.all_parameters
        if each.default is not None
    }
    lost = spec.defaults.keys() - learner.learner.own_names - SCHEME_PARAMETERS.keys()
    if lost and defaults.keys() - spec.defaults.keys():  # a renamed parameter would run at its default
        raise changed(spec.name)
    return learner, defaults | group.configurations.values(np.arange(group.size))
