"""Timing a sweep's simulators, whose steps may take anything from microseconds to seconds."""

from collections.abc import Iterator
from datetime import timedelta
from functools import cache

from gtdsweep.core.exceptions import blame_place
from gtdsweep.core.notices import notify
from gtdsweep.envs.gymnasium import forecast
from gtdsweep.envs.gymnasium.definition import SimulatedDefinition
from gtdsweep.envs.gymnasium.environment import GYMNASIUM
from gtdsweep.envs.gymnasium.values import are_cached
from gtdsweep.sweep.request import SweepRequest

_DRAWS = 0, 1  # of test states, for tuning and for held-out runs


class SimulatorTimer:
    def __init__(self, request: SweepRequest) -> None:
        self._found = {
            (each.simulator.digest, each.gamma, each.test_states, each.rollouts): (place, each)
            for place, each in _simulated(request)
        }
        self._simulators = {key[0]: each.simulator for key, (_, each) in self._found.items()}
        self._step_seconds = cache(forecast.step_seconds)

    def step_seconds(self, digest: str) -> float:
        return self._step_seconds(self._simulators[digest])

    def values_seconds(self) -> float:
        """Return the time of the Monte Carlo values that are not cached. One process finds them all."""
        total = 0.0
        for place, each in self._found.values():
            settings = each.gamma, each.test_states, each.rollouts
            if draws := sum(not are_cached(each.simulator, *settings, draw) for draw in _DRAWS):
                with blame_place(place):
                    total += forecast.values_seconds(each.simulator, *settings, draws)
        if total:
            notify(
                f"Rollouts take about {timedelta(seconds=round(total))} of that time, and are then cached."
            )
        return total


def _simulated(request: SweepRequest) -> Iterator[tuple[str, SimulatedDefinition]]:
    """The environment remembers the simulators that it made as the sweep was resolved."""
    for problem in request.all_problems:
        if problem.environment.name == GYMNASIUM:
            for one in request.instances(problem).values() or [problem]:
                if isinstance(definition := one.environment.define(dict(one.options)), SimulatedDefinition):
                    yield problem.place, definition
