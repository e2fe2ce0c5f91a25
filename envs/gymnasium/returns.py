"""The test states, which are spread over a run of the behaviour, and the target's returns from them."""

import random
from collections.abc import Iterator
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from gtdsweep.core.exceptions import InputError
from gtdsweep.envs.gymnasium import generators
from gtdsweep.envs.gymnasium.policies import Policies, pick
from gtdsweep.envs.gymnasium.restarts import Restart, Restarts, Start
from gtdsweep.envs.gymnasium.simulator import Run, Simulator, last_observation
from gtdsweep.envs.gymnasium.spaces import as_array
from gtdsweep.envs.gymnasium.time_limits import TimeLimits
from gtdsweep.envs.sampling.randomness import Purpose, generator

_NEGLIGIBLE_DISCOUNT = 1e-4
_LONGEST_ROLLOUT = 200_000
SPACING = 70  # steps of the behaviour for each test state
_LONGEST_EPISODE = 2_000  # that is worth following in the hope that it is certain


class Return(NamedTuple):
    """It is `paid`, plus `discount` times the value of the observation at which it was cut."""

    paid: float
    discount: float = 0.0
    seen: np.ndarray | None = None


class Rollout(NamedTuple):
    whole: Return
    early: Return  # the same, as if it had been cut at a step that was chosen beforehand
    steps: int
    had_choice: bool


class Returns:
    """Its methods raise `StartOver` if what they have given so far cannot be trusted."""

    def __init__(self, simulator: Simulator, gamma: float) -> None:
        self._gamma, self._early = gamma, 0
        self._restarts, self._limits = Restarts(simulator), TimeLimits(simulator.env.name)

    def at(self, run: Run, seeds: list[int]) -> list[Rollout]:
        """Return a rollout for each seed, or only the first if it owes nothing to chance."""
        with self._restarts.at(run) as restart:
            start = restart(seeds[0])
            before = generators.states(held := start.generators + generators.GLOBAL)
            rollouts = [first := self._rollout(start, run.policies, seeds[0])]
            is_certain = not first.had_choice and generators.states(held) == before
            if self._limits.were_passed:
                self._limits.audit(run.env, partial(self._record, restart, run.policies, seeds[0]))
            if not is_certain:
                rollouts += [self._rollout(restart(seed), run.policies, seed) for seed in seeds[1:]]
        self._early = next((each.steps for each in rollouts if each.whole.discount), self._early)
        return rollouts

    def check(self) -> None:
        """Make the checks that were put off. Call it after the last state."""
        self._restarts.check()
        self._limits.check()

    def _rollout(self, start: Start, policies: Policies, seed: int) -> Rollout:
        total, discount, had_choice, early, space = 0.0, 1.0, False, None, start.env.observation_space
        with self._limits.lifted(start.env):
            for count, step in enumerate(islice(_steps(start, policies, seed), _LONGEST_ROLLOUT), 1):
                chance, _, observation, reward, terminated, truncated = step
                total, discount = total + discount * reward, discount * self._gamma
                had_choice = had_choice or chance < 1
                if total - total != 0:
                    raise InputError("It gave a reward that is not finite.")
                if terminated or discount < _NEGLIGIBLE_DISCOUNT:
                    return Rollout(Return(total), early or Return(total), count, had_choice)
                if truncated:
                    whole = Return(total, discount, as_array(observation, space).ravel())
                    return Rollout(whole, early or whole, count, had_choice)
                if count == self._early:
                    early = Return(total, discount, as_array(observation, space).ravel())
        raise InputError(
            f"A rollout of the target had not ended after {_LONGEST_ROLLOUT:,} steps, so with gamma "
            f"{self._gamma:g} its value cannot be estimated. A time limit does not count as an ending. "
            "Lower gamma."
        )

    def _record(self, restart: Restart, policies: Policies, seed: int, lift: bool) -> np.ndarray:
        """Return a rollout's steps, in the rows that `TimeLimits.audit` asks for."""
        start, rows, discount = restart(seed), [], 1.0
        before = as_array(start.observation, space := start.env.observation_space).ravel().astype(float)
        with self._limits.lifted(start.env, lift):
            for _, action, observation, *outcome, _ in islice(
                _steps(start, policies, seed), _LONGEST_ROLLOUT
            ):
                after = before if outcome[1] else as_array(observation, space).ravel().astype(float)
                rows.append(np.concatenate([before, [action], after - before, outcome]))
                before, discount = after, discount * self._gamma
                if discount < _NEGLIGIBLE_DISCOUNT:
                    break
        return np.array(rows)


def _steps(start: Start, policies: Policies, seed: int) -> Iterator[tuple[float, int, Any, float, Any, Any]]:
    """Yield each action's chance, the action and what it led to, until the episode is over."""
    env, observation, info, _ = start
    draw, terminated, truncated = random.Random(seed).random, False, False
    while not (terminated or truncated):
        chances = policies.target(observation, info)
        action = policies.actions[index := pick(chances, draw())]
        observation, reward, terminated, truncated, info = env.step(action)
        last = last_observation(observation, info) if truncated else observation
        yield chances[index], action, last, float(reward), terminated, truncated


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
        held = generators.at_any_depth(run.env) + generators.GLOBAL
        rewards, marks, terminated = list[float](), [], False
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
