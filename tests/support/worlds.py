"""A base for small Gymnasium environments that tests define, and their Monte Carlo values."""

from pathlib import Path

import gymnasium as gym
import numpy as np

from gtdsweep.envs.catalogue import find_environment
from gtdsweep.envs.gymnasium.values import estimate_values

LINE = gym.spaces.Box(-np.inf, np.inf, (1,), np.float64)


class World(gym.Env):
    """It pays 1 a step for ever, and raises if it is stepped after it has said that it is over."""

    observation_space, action_space = gym.spaces.Discrete(1), gym.spaces.Discrete(1)
    ends_at = cut_at = np.inf

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time, self.is_over = 0, False
        self.start()
        return self.show(), self.tell()

    def step(self, action):
        if self.is_over:
            raise SystemExit("It was stepped past its end.")  # which no handler of errors can hide
        reward = self.pay(action)
        self.time += 1
        ends = self.time >= self.ends_at, self.time >= self.cut_at
        self.is_over = any(ends)
        return self.show(), reward, *ends, self.tell()

    def start(self):
        pass

    def pay(self, action):
        return 1.0

    def show(self):
        return 0

    def tell(self):
        return {}


def simulator_of(make, **policies):
    """The problem is defined but not solved, so no rollout is taken."""
    return find_environment("gymnasium", Path()).define({"id": make, "gamma": 0.9, **policies}).simulator


def values_of(make, gamma=0.9, test_states=30, rollouts=4, draw=0, **policies):
    simulator = simulator_of(make, **policies)
    with simulator.running():
        return estimate_values(simulator, gamma, test_states, rollouts, draw)
