"""The learners and built problems that a sweep's descriptions stand for."""

import pickle
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from threadpoolctl import threadpool_limits

from gtdsweep.core.exceptions import blame_place
from gtdsweep.core.files.spool import Spool
from gtdsweep.core.metric import Metric
from gtdsweep.envs import Problem
from gtdsweep.envs.computed import ResampledComputed
from gtdsweep.envs.definition import Definition
from gtdsweep.envs.estimated.resampling import Resampled
from gtdsweep.envs.evaluator import Measure
from gtdsweep.envs.metrics import find_metric
from gtdsweep.learners.prepared import PreparedLearner
from gtdsweep.sweep.identity import make_key
from gtdsweep.sweep.model import FIRST_HOLDOUT_SEED, LearnerSpec, ProblemSpec, Sweep
from gtdsweep.sweep.reloading import Reloader


@dataclass(frozen=True, eq=False)
class PreparedProblem:
    """A problem with all that scoring needs worked out, so that a worker solves nothing."""

    problem: Problem
    metrics: tuple[Metric, ...]
    measures: dict[str, Measure]
    divergence_limit: float
    held_out_measures: dict[str, Measure] | None = None  # only if other data scores the held-out seeds
    resampled: tuple[dict[str, Resampled | ResampledComputed], ...] = ({}, {})  # tuning and held out

    @classmethod
    def of(cls, problem: Problem, wanted: Sequence[Metric | str]) -> "PreparedProblem":
        """It measures the metrics that this problem can give. Any other has to come from the run."""
        with blame_place("A replay needs the code of the sweep's metrics"):  # a stored one has no function
            found = [find_metric(str(each)) for each in wanted]
        metrics = tuple(each for each in found if set(each.needs) <= set(problem.evaluator.metrics))

        def measures(scored: Problem) -> dict[str, Measure]:
            return {metric.name: scored.measure(metric.name) for metric in metrics}

        def resampled(scored: Problem, own: dict[str, Measure]) -> dict[str, Resampled | ResampledComputed]:
            return {each.name: found for each in metrics if (found := scored.resampled(each, own[each.name]))}

        tuning, held_out = (
            measures(problem),
            measures(problem.held_out) if problem.evaluator.held_out else None,
        )
        estimates = resampled(problem, tuning), resampled(problem.held_out, held_out or tuning)
        return cls(problem, metrics, tuning, problem.divergence_limit, held_out, estimates)

    @property
    def units(self) -> int:
        return min((each.units for both in self.resampled for each in both.values()), default=0)

    @property
    def resampled_values(self) -> int:
        return sum(each.values for each in self.resampled[1].values())

    def resampled_on(self, seed: int) -> dict[str, Resampled | ResampledComputed]:
        return self.resampled[seed >= FIRST_HOLDOUT_SEED]

    def measures_on(self, seed: int) -> dict[str, Measure]:
        return (
            self.held_out_measures if self.held_out_measures and seed >= FIRST_HOLDOUT_SEED else self.measures
        )

    def scores(self, theta: np.ndarray, seed: int) -> dict[str, float]:
        return {metric: float(measure(theta)) for metric, measure in self.measures_on(seed).items()}


@dataclass(frozen=True)
class UserObjects:
    """Users' learners and pickled problems, which another process could not make for itself."""

    learners: dict[LearnerSpec, PreparedLearner]
    problems: dict[str, bytes]


class Registry:
    """What was not added is built when it is first needed, from the catalogue or from the user's files.

    A sweep's problems may not fit in memory together, so they wait pickled, in a file once they are large.
    """

    def __init__(
        self, metrics: tuple[Metric, ...], own: UserObjects | None = None, reloader: Reloader | None = None
    ) -> None:
        self._metrics, self._reloader = metrics, reloader or Reloader()
        self._learners = dict(own.learners) if own else {}
        self._spool = Spool()
        self._latest: tuple[str, PreparedProblem] | None = None
        for key, contents in own.problems.items() if own else ():
            self._spool[key] = contents

    def add_learner(self, spec: LearnerSpec, learner: PreparedLearner) -> None:
        self._learners[spec] = learner

    def add_problem(self, spec: ProblemSpec, definition: Definition) -> PreparedProblem:
        """Solve a problem, unless an equal one is here. Call it on one BLAS thread."""
        if (key := _key(spec)) not in self._spool:
            problem = definition.problem(spec.noise, spec.theta0)
            self._latest = key, PreparedProblem.of(problem, self._metrics)
            self._spool[key] = pickle.dumps(self._latest[1])
        return self.problem(spec)

    def learner(self, spec: LearnerSpec) -> PreparedLearner:
        if spec not in self._learners:
            self.add_learner(spec, self._reloader.learner(spec))
        return self._learners[spec]

    def problem(self, spec: ProblemSpec) -> PreparedProblem:
        """Calls in a row for one problem return one object, which executors then send only once."""
        key = self._built(spec)
        if self._latest is None or self._latest[0] != key:
            self._latest = key, pickle.loads(self._spool[key])
        return self._latest[1]

    def own(self, sweep: Sweep) -> UserObjects:
        learners = {
            each.learner: self.learner(each.learner) for each in sweep.groups if not each.learner.built_in
        }
        specs = (
            each.on_seed(seed)
            for each in sweep.problems
            if not each.built_in
            for seed in each.instances or [0]
        )
        return UserObjects(
            learners, {key: self._spool[key] for key in dict.fromkeys(map(self._built, specs))}
        )

    def forget_files(self) -> None:
        """Have learners from files loaded again, which checks that they have not changed since."""
        self._learners = {spec: learner for spec, learner in self._learners.items() if not spec.source}

    def _built(self, spec: ProblemSpec) -> str:
        if (key := _key(spec)) not in self._spool:
            with threadpool_limits(1):
                self.add_problem(spec, self._reloader.definition(spec))
        return key


def _key(spec: ProblemSpec) -> str:
    return make_key(spec.identity, spec.key_settings)
