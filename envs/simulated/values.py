"""A simulator's Monte Carlo values, which are slow to find and so are cached."""

import io

import numpy as np

from gtdsweep.core.cache import cached, recall
from gtdsweep.core.notices import notify
from gtdsweep.envs.definition import digest_of
from gtdsweep.envs.simulated.rollouts import Values, estimate_values
from gtdsweep.envs.simulated.simulator import Simulator


def monte_carlo_values(
    simulator: Simulator, gamma: float, test_states: int, rollouts: int, draw: int = 0
) -> Values:
    settings = gamma, test_states, rollouts, draw

    def make() -> bytes:
        notify(
            f"Estimating the values of {simulator.env.name} at {test_states:,} states. They will be cached."
        )
        with simulator.running():
            np.savez(file := io.BytesIO(), *estimate_values(simulator, *settings))
        return file.getvalue()

    return Values(*np.load(io.BytesIO(cached(_name(simulator, *settings), make))).values())


def are_cached(simulator: Simulator, gamma: float, test_states: int, rollouts: int, draw: int = 0) -> bool:
    return recall(_name(simulator, gamma, test_states, rollouts, draw)) is not None


def _name(simulator: Simulator, *settings: object) -> str:
    return f"values-{digest_of(simulator.digest, *settings)}"
