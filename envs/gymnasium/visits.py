"""The test states, which are spread over a run of the behaviour."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gtdsweep.envs.gymnasium import generators
from gtdsweep.envs.gymnasium.returns import Return, Rollout
from gtdsweep.envs.gymnasium.simulator import Run, Simulator
from gtdsweep.envs.gymnasium.spaces import as_array
from gtdsweep.envs.sampling.randomness import Purpose, generator

SPACING = 70  # steps of the behaviour for each test state
_LONGEST_EPISODE = 2_000  # that is worth following in the hope that it is certain


class Tested(NamedTuple):
    seen: np.ndarray
    age: int  # the steps that its episode had taken
    rollouts: list[Rollout]


def visits(simulator: Simulator, count: int, draw: int) -> Iterator[Run]:
    """Yield the run each time that it reaches a test state."""
    run = Run(simulator, generator(draw, Purpose.TEST_STATES))
    for gap in np.diff(_places(count, draw), prepend=0).tolist():
        run.skip(gap)
        yield run


def certain_visits(simulator: Simulator, gamma: float, count: int, draw: int) -> Iterator[Tested]:
    """Yield the first test states, for as long as a rollout would only repeat the rest of the episode."""
    run, places = Run(simulator, generator(draw, Purpose.TEST_STATES)), _places(count, draw)
    wanted, taken, space = set(places), 0, run.env.observation_space
    while taken <= places[-1] and run.policies.behaviour is run.policies.target:
        held, rewards, marks, terminated = (
            generators.at_any_depth(run.env) + generators.GLOBAL,
            list[float](),
            [],
            False,
        )
        before = generators.states(held)
        while not terminated:
            if taken in wanted:
                marks.append((as_array(run.observation, space), len(rewards)))
            action, chance, _ = run.choose()
            reward, terminated, truncated = run.act(action)
            if chance < 1 or (truncated and not terminated) or len(rewards) == _LONGEST_EPISODE:
                return
            rewards.append(float(reward))
            taken += 1
        if generators.states(held) != before:
            return
        for seen, age in marks:
            found = Return(float(np.sum(gamma ** np.arange(len(rewards) - age) * rewards[age:])))
            yield Tested(seen, age, [Rollout(found, found, len(rewards) - age, had_choice=False)])
        if len(rewards) < SPACING / 4:  # checking each of so many episodes costs more than the rollouts
            return
        run.begin()


def _places(count: int, draw: int) -> list[int]:
    """Evenly spaced states would fall on the same few steps of episodes that have a time limit."""
    places = SPACING * np.arange(count) + generator(draw, Purpose.ROLLOUTS).integers(SPACING, size=count)
    return list(places.tolist())
