"""Simulated trajectories, made once for all the learners and features that use them.

A step of a simulator costs as much as a thousand steps of learning, so each is a job of its own.
"""

import pickle
from collections.abc import Iterable, Iterator, Sequence

from gtdsweep.core.columns import Rows
from gtdsweep.core.files.spool import Spool
from gtdsweep.sweep.model import Group, ProblemSpec, Sweep
from gtdsweep.sweep.registry import Registry
from gtdsweep.worker import EXPERIMENTS
from gtdsweep.worker.experiment import Simulation

# A longer trajectory is simulated by each task that needs it.
_MOST_VALUES = 25_000_000
_VALUES_IN_A_TASK = 2_000_000

Key = tuple[str, int]  # a simulator's digest, and a seed


class Recordings:
    def __init__(self, sweep: Sweep, registry: Registry) -> None:
        self._registry, self._spool = registry, Spool()
        self._steps: dict[str, int] = {}
        for problem in sweep.problems:
            if key := _simulator(problem):
                self._steps[key] = max(self._steps.get(key, 0), problem.checkpoints[-1])

    def missing(self, wanted: Iterable[tuple[Group, Sequence[int]]]) -> dict[Key, ProblemSpec]:
        """Return the trajectories that are not yet recorded, each with a problem that has its simulator."""
        pairs = ((key, seeds, group.problem) for group, seeds in wanted if (key := _recorded(group)))
        found = {(key, seed): problem for key, seeds, problem in pairs for seed in seeds}
        return {key: problem for key, problem in found.items() if key not in self._spool}

    def steps(self, key: Key) -> int:
        return self._steps[key[0]]

    def simulations(self, missing: dict[Key, ProblemSpec]) -> Iterator[tuple[Key, Simulation]]:
        for key, problem in missing.items():
            if simulator := self._registry.problem(problem).simulator:
                yield key, Simulation(simulator, key[1], self.steps(key))

    def add(self, key: Key, steps: Rows) -> None:
        self._spool[key] = pickle.dumps(steps)

    def of(self, group: Group, seeds: Sequence[int]) -> dict[int, Rows]:
        key, steps = _recorded(group), group.problem.checkpoints[-1]
        whole = ((seed, pickle.loads(self._spool[key, seed])) for seed in seeds if (key, seed) in self._spool)
        return {seed: {name: values[:steps].copy() for name, values in rows.items()} for seed, rows in whole}


def most_seeds(group: Group) -> int | None:
    """Return how many seeds' recordings one task may carry, if it carries any."""
    return max(1, _VALUES_IN_A_TASK // _values(group.problem)) if _recorded(group) else None


def _recorded(group: Group) -> str | None:
    """Cells that have trajectories of their own have no use for a recording."""
    return _simulator(group.problem) if EXPERIMENTS[group.experiment].shared_values(group.problem) else None


def _simulator(problem: ProblemSpec) -> str | None:
    is_recorded = problem.simulator and not problem.per_seed and _values(problem) <= _MOST_VALUES
    return problem.simulator.digest if problem.simulator and is_recorded else None


def _values(problem: ProblemSpec) -> int:
    return problem.checkpoints[-1] * (problem.simulator.step_values if problem.simulator else 0)
