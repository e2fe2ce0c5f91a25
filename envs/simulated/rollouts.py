"""Monte Carlo values of the target, at states that the behaviour visits."""

import copy
import math
import random
from typing import Any, NamedTuple

import numpy as np

from gtdsweep.core.exceptions import InputError
from gtdsweep.envs.sampling.randomness import Purpose, generator
from gtdsweep.envs.simulated import generators
from gtdsweep.envs.simulated.policies import Policies, pick
from gtdsweep.envs.simulated.restarts import Restart, way_to_restart
from gtdsweep.envs.simulated.simulator import Run, Simulator

_SPACING = 100  # steps of the behaviour for each test state
_NEGLIGIBLE_DISCOUNT = 1e-4
_LONGEST_ROLLOUT = 200_000


class Values(NamedTuple):
    observations: np.ndarray
    means: np.ndarray
    variances: np.ndarray  # of each mean; NaN where one rollout cannot show it
    completed: np.ndarray  # the discounted share of each mean that rests on the reference estimate


def estimate_values(simulator: Simulator, gamma: float, test_states: int, rollouts: int, draw: int) -> Values:
    """Each `draw` has test states and rollouts of its own. They are in the order of their visits."""
    restart, run = way_to_restart(simulator), Run(simulator, generator(draw, Purpose.TEST_STATES))
    chooser, rows = generator(draw, Purpose.ROLLOUTS), []
    # Evenly spaced states would fall on the same few steps of episodes that have a time limit.
    for chosen in chooser.integers(_SPACING, size=test_states).tolist():
        for step in range(_SPACING):
            if step == chosen:
                seeds = chooser.integers(2**62, size=rollouts).tolist()
                rows.append(
                    (run.seen.reshape(simulator.space.shape), *_value(run, restart, gamma, seeds), 0.0)
                )
            run.step()
    values = Values(*map(np.array, zip(*rows, strict=True)))
    if not (np.isfinite(values.observations).all() and np.isfinite(values.means).all()):
        raise InputError("It gave an observation or a reward that is not finite.")
    return values


def _value(run: Run, restart: Restart, gamma: float, seeds: list[int]) -> tuple[float, float]:
    """Return the mean return and its variance. A rollout that owes nothing to chance stands for them all."""
    returns: list[float] = []
    for seed in seeds:
        generators.reseed(held := generators.at_any_depth(env := restart(run)), seed)
        before = None if returns else generators.states(held)
        total, had_choice = _rollout(
            env, *copy.deepcopy((run.observation, run.info)), run.policies, gamma, seed
        )
        if not (returns or had_choice) and generators.states(held) == before:
            return total, 0.0
        returns.append(total)
    return float(np.mean(returns)), float(np.var(returns, ddof=1)) / len(seeds) if seeds[1:] else math.nan


def _rollout(
    env: Any, observation: Any, info: Any, policies: Policies, gamma: float, seed: int
) -> tuple[float, bool]:
    """Return a return of the target, and whether it ever had a choice of actions. No time limit ends it."""
    total, discount, had_choice, draws = 0.0, 1.0, False, random.Random(seed)
    for _ in range(_LONGEST_ROLLOUT):
        chances = policies.target(observation, info)
        index = pick(chances, draws.random())
        observation, reward, terminated, _, info = env.step(policies.actions[index])
        total, discount = total + discount * float(reward), discount * gamma
        had_choice = had_choice or chances[index] < 1
        if terminated or discount < _NEGLIGIBLE_DISCOUNT:
            return total, had_choice
    raise InputError(
        f"A rollout of the target had not ended after {_LONGEST_ROLLOUT:,} steps, so with gamma {gamma:g} "
        "its value cannot be estimated. A time limit does not count as an ending. Lower gamma."
    )
