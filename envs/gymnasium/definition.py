"""A simulator as a kind of problem, scored against Monte Carlo values."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from gtdsweep.core.constants import Constants, policy_constants
from gtdsweep.core.processes.footprint import Footprint
from gtdsweep.envs.definition import digest_of
from gtdsweep.envs.estimated.definition import ObservedDefinition
from gtdsweep.envs.estimated.evaluator import SampledEvaluator
from gtdsweep.envs.estimated.footprints import simulator_footprint
from gtdsweep.envs.estimated.sampler import ObservedSampler
from gtdsweep.envs.estimated.targets import monte_carlo_targets
from gtdsweep.envs.estimated.units import UNITS
from gtdsweep.envs.gymnasium.simulator import Simulator
from gtdsweep.envs.gymnasium.values import Values
from gtdsweep.envs.sampling.noise import Noise


@dataclass(frozen=True, eq=False)
class SimulatedDefinition(ObservedDefinition):
    running: Simulator
    test_states: int
    rollouts: int
    find_values: Callable[[Simulator, float, int, int, int], Values]

    @property
    def simulator(self) -> Simulator:
        return self.running

    @property
    def metrics(self) -> tuple[str, ...]:
        return "rmsve", "msve"

    @property
    def has_probabilities(self) -> bool:
        return True

    @property
    def constants(self) -> Constants:
        """Only uniform policies are known at every state."""
        if self.simulator.target or self.simulator.behaviour:
            return {}
        chance = np.array([1 / len(self.simulator.actions)])
        return policy_constants(chance, chance)

    @property
    def has_second_sample(self) -> bool:
        return False

    def digest_values(self) -> str:
        scoring = self.test_states, self.rollouts
        return digest_of(self.simulator.digest, self.gamma, self.features.identity, scoring)

    def footprint(self, metrics: tuple[str, ...]) -> Footprint:
        return simulator_footprint(self.test_states, UNITS, self.features, metrics)

    def solve(self, noise: Noise) -> tuple[ObservedSampler, SampledEvaluator]:
        """Held-out runs get test states of their own, since the winner may suit those that chose it."""
        self.footprint(()).check()
        tuning, held_out = (self._evaluator(noise, draw) for draw in range(2))
        sampler = ObservedSampler(self.gamma, self.simulator, self.feature_map_with(noise), noise.sigmas)
        return sampler, replace(tuning, held_out=held_out)

    def _evaluator(self, noise: Noise, draw: int) -> SampledEvaluator:
        values = self.find_values(self.simulator, self.gamma, self.test_states, self.rollouts, draw)
        return SampledEvaluator(
            squared="msve",
            features=self.feature_map_with(noise)(values.observations),
            targets=monte_carlo_targets(values.observations, values.means, values.variances, values.bounds),
            noise_variance=noise.sigmas**2,
            known={
                "gamma": self.gamma,
                "test_states": self.test_states,
                "rollouts": self.rollouts,
                "monte_carlo_error": float(np.sqrt(values.variances.mean())),
                "completed_share": float(values.completed.mean()),
            },
        )
