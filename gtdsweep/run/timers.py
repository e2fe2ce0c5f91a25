"""A dry run times what no formula predicts: batch learners' solves, and simulators' steps."""

import time
from datetime import timedelta

import numpy as np

from gtdsweep.core.exceptions import InputError, blame_place
from gtdsweep.core.notices import notice_scope, notify, notify_once
from gtdsweep.envs import Problem
from gtdsweep.envs.gymnasium import forecast
from gtdsweep.envs.gymnasium.environment import SimulatedDefinition
from gtdsweep.envs.gymnasium.values import are_cached
from gtdsweep.learners.engines.base import Batch
from gtdsweep.run.plan import Block
from gtdsweep.sweep.registry import Registry
from gtdsweep.worker.experiment import Work

_BUNDLES_TIMED, _CHECKPOINTS_TIMED = 3, 3
_MOST_STEPS = 10_000  # by then the sums, and so the solves, change little
_QUICK_SECONDS, _LONGEST_SOLVE_SECONDS, _SECONDS_FOR_EACH_LEARNER = 0.5, 3.0, 2.0


class SolveTimer:
    """A solve's cost depends on the samples and on η.

    Once a learner has had its time, its further blocks are taken to be like those that were timed.
    """

    def __init__(self, registry: Registry) -> None:
        self._registry = registry
        self._shares: dict[object, float] = {}
        self._timed: dict[object, list[tuple[float, float]]] = {}  # each block's share, and the seconds spent

    def share(self, block: Block, work: Work) -> float | None:
        """Return the time of a block's solves as a share of `work`'s worst case, if that is known."""
        if not any(work.solving):
            return None
        key, timed = (id(block.group), block.configs.tobytes()), self._timed.setdefault(block.group.label, [])
        if key not in self._shares:
            if sum(seconds for _, seconds in timed) > _SECONDS_FOR_EACH_LEARNER:
                return float(np.mean([share for share, _ in timed]))
            if not (problem := self._problem(block, work)):
                notify_once(
                    f"The time of {block.group.label} is an upper bound, for an η that keeps every feature."
                )
                return None
            started, places = time.process_time(), _spread(len(work.bundles), _BUNDLES_TIMED)
            seconds = [
                self._seconds(block, work, problem, block.configs[work.bundles[i].rows]) for i in places
            ]
            self._shares[key] = sum(seconds) / sum(work.solving[i] for i in places)
            timed.append((self._shares[key], time.process_time() - started))
        return self._shares[key]

    def _problem(self, block: Block, work: Work) -> Problem | None:
        if work.bundles[0].per_checkpoint > _LONGEST_SOLVE_SECONDS:
            return None
        try:
            return self._registry.problem(block.group.problem.on_seed(block.seeds[0]))
        except InputError:  # it was given as a Python object, which a dry run does not keep
            return None

    def _seconds(self, block: Block, work: Work, problem: Problem, configs: np.ndarray) -> float:
        """Estimate the time of one seed's solves. The early ones differ most, so more of them are timed."""
        steps = np.minimum(np.sort(work.scored_steps), _MOST_STEPS)
        stops = np.unique(np.geomspace(steps[0], steps[-1], _CHECKPOINTS_TIMED).round().astype(int))
        learner, values = self._registry.learner(block.group.learner), block.group.configurations.values
        batch, seconds = learner.start(values(configs), problem.theta0, sparse=problem.active is not None), []
        batch.feed(problem.sample(int(stops[-1]), block.seeds[0]))
        for start, stop in zip([0, *stops], stops, strict=False):
            batch.learn(start, stop)
            seconds.append(_solve_seconds(batch))
        return float(np.interp(np.log(steps), np.log(stops), seconds).sum())


def _solve_seconds(batch: Batch) -> float:
    """A quick solve is timed twice, since the first may pay for imports and cold caches."""
    times: list[float] = []
    while len(times) < 2 and sum(times) < _QUICK_SECONDS:
        with notice_scope(quiet=True):
            started = time.thread_time()
            batch.advance(0, 0)
            times.append(time.thread_time() - started)
    return min(times)


def _spread(count: int, wanted: int) -> np.ndarray:
    """Return the middles of so many equal parts of `range(count)`."""
    return np.unique(((np.arange(wanted) + 0.5) * count / wanted).astype(int))


def values_seconds(registry: Registry) -> float:
    """Return the time of the Monte Carlo values that are not cached. One process finds them all."""
    total, seen = 0.0, set()
    for each, place in registry.simulated.items():
        if isinstance(each, SimulatedDefinition):
            settings = each.gamma, each.test_states, each.rollouts
            # The tuning and the held-out runs each have a draw of test states.
            draws = sum(not are_cached(each.simulator, *settings, draw) for draw in range(2))
            if draws and (key := (each.simulator.digest, settings)) not in seen:
                seen.add(key)
                with blame_place(place):
                    total += forecast.values_seconds(each.simulator, *settings, draws)
    if total:
        notify(f"Rollouts take about {timedelta(seconds=round(total))} of that time, and are then cached.")
    return total
