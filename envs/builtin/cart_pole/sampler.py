"""Trajectories of the cart-pole under its behaviour policy."""

import math
from collections.abc import Iterable, Iterator

import numpy as np

from gtdsweep.envs.builtin.cart_pole.system import (
    ACTION_COST,
    COLUMNS,
    CONTROL,
    DISTURBANCE,
    GAMMA,
    ROWS,
    STATE_COSTS,
    System,
)
from gtdsweep.envs.sampling.randomness import Purpose, generator
from gtdsweep.envs.sampling.sampler import Steps


class CartPoleSampler:
    gamma = GAMMA
    independent_steps = False
    active = None

    def __init__(self, system: System) -> None:
        self._system = system

    def walk(self, seed: int, lengths: Iterable[int], second_sample: bool) -> Iterator[Steps]:
        from gtdsweep.core.compiling.jit import read_only
        from gtdsweep.envs.sampling.kernels import walk_linear

        first, second = generator(seed, Purpose.TRAJECTORY), generator(seed, Purpose.SECOND_SAMPLE)
        state = _dot(self._system.spread, first.standard_normal(4))
        for length in lengths:
            deviations, shocks = self._shocks(first, length)
            path = walk_linear(read_only(self._system.loop), state, shocks)
            states, state, features = path[:-1], path[-1], self.features_of(path)
            steps = {
                "features": features[:-1],
                "next_features": features[1:].copy(),
                "rewards": -_dot(states**2, STATE_COSTS)
                - ACTION_COST * (_dot(states, self._system.gain) + deviations) ** 2,
                "rho": self._rho(deviations),
            }
            if second_sample:
                deviations, other_shocks = self._shocks(second, length)
                steps["second_next_features"] = self.features_of(path[1:] - shocks + other_shocks)
                steps["second_rho"] = self._rho(deviations)
            yield steps

    def _shocks(self, random: "np.random.Generator", length: int) -> tuple[np.ndarray, np.ndarray]:
        """Return how far each action is from the policy's mean, and what chance adds to the next state."""
        action, disturbance = random.standard_normal((length, 2)).T
        deviations = math.sqrt(self._system.behaviour_variance) * action
        return deviations, np.outer(deviations, CONTROL) + np.outer(disturbance, DISTURBANCE)

    def _rho(self, deviations: np.ndarray) -> np.ndarray:
        if self._system.on_policy:
            return np.ones(len(deviations))
        target, behaviour = self._system.target_variance, self._system.behaviour_variance
        return math.sqrt(behaviour / target) * np.exp(deviations**2 * (1 / behaviour - 1 / target) / 2)

    def features_of(self, states: np.ndarray) -> np.ndarray:
        products = self._system.products
        features = np.ones((len(states), 1 + len(products)))
        features[:, 1:] = states[:, ROWS[products]] * states[:, COLUMNS[products]] * self._system.scales
        return features


def _dot(rows: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return `rows @ weights`, rounded alike for any number of rows, which BLAS does not promise."""
    return np.asarray(sum(column * weight for column, weight in zip(rows.T, weights, strict=True)))
