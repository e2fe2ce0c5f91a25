"""Going back to a state that a run has reached, so that many rollouts can start there."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from gtdsweep.core.exceptions import InputError
from gtdsweep.envs.gymnasium.copying import Copier, StartOver
from gtdsweep.envs.gymnasium.generators import GLOBAL, at_any_depth, reseed, states
from gtdsweep.envs.gymnasium.parts import differences, layers, parts
from gtdsweep.envs.gymnasium.simulator import Run, Simulator, Step, as_array, seeded_reset

_TRIALS, _TRIAL_STEPS = 10, 20
_LONGEST_REPLAY = 10_000


class Start(NamedTuple):
    """Another environment, in the state that a run's is in."""

    env: Any
    observation: Any
    info: Any
    generators: list[Any]


Restart = Callable[[int], Start]  # from a seed for its generators


class Restarts:
    """It copies the environment if its copies carry on as it does, and otherwise replays the episode."""

    def __init__(self, simulator: Simulator) -> None:
        self.copier = Copier()
        self._spare = None if self._copies_follow(simulator) else simulator.new_env()

    @contextmanager
    def at(self, run: Run) -> Iterator[Restart]:
        """Raises `StartOver` if the rollouts within it have disturbed the run."""
        if self._spare is not None:
            yield partial(_replayed, run, self._spare)
            return
        state = (
            run.env,
            run.observation,
            run.info if run.policies.take_info else None,
            at_any_depth(run.env),
        )
        # A generator that the copy does not hold, such as a module's, is still the one that it draws from.
        held = {id(part.value) for part in parts(run.env, scalars=False)}
        shared = [each for each in state[-1] if id(each) not in held]

        def copied(seed: int) -> Start:
            env, observation, info, own = self.copier.copy(state)
            reseed(generators := own + shared, seed)
            return Start(env, observation, info, generators)

        with self.copier.lending(run.env):
            yield copied

    def _copies_follow(self, simulator: Simulator) -> bool:
        while True:
            with suppress(StartOver):
                run = simulator.trial()
                return all(self._copy_follows(run) for _ in range(_TRIALS))

    def _copy_follows(self, run: Run) -> bool:
        try:
            with self.copier.lending(run.env):
                twin = self.copier.copy(run.env)
                return not (differences(run.env, twin) or _reaches(twin, run.env)) and _follows(twin, run)
        except StartOver:
            raise
        except Exception:  # each class declines in its own way
            return False


def _reaches(twin: Any, env: Any) -> bool:
    """Closures are not copied, so one that holds the environment goes on using the original."""
    originals = set(map(id, layers(env)))
    return any(id(part.value) in originals for part in parts(twin, through_code=True))


def _follows(twin: Any, run: Run) -> bool:
    actions, steps = run.actions, list[Step]()
    first = len(actions)
    while len(steps) < _TRIAL_STEPS and run.actions is actions:
        steps.append(run.step())
    for action, step in zip(actions[first:], steps, strict=True):
        observation, reward, terminated, truncated, _ = twin.step(action)
        outcome = float(reward), bool(terminated), bool(truncated and not terminated)
        if outcome != (step.rewards, step.terminated, step.truncated):
            return False
        if not (terminated or truncated or _is_seen(observation, step.next_features, twin)):
            return False
    return True


def _replayed(run: Run, env: Any, seed: int) -> Start:
    if len(run.actions) > _LONGEST_REPLAY:
        raise InputError(
            f"It cannot be copied, and an episode of over {_LONGEST_REPLAY:,} steps is too long to replay, "
            "so rollouts cannot start from its states. Give it a time limit, as in "
            "kwargs: {max_episode_steps: 1000}."
        )
    outside = states(GLOBAL)
    (observation, info), ends = seeded_reset(env, run.episode_seed), [False]
    for action in run.actions:
        observation, _, *ends, info = env.step(action)
        if any(ends):
            break
    if any(ends) or not _is_seen(observation, run.seen, env):
        raise InputError(
            "It cannot be copied, and the same seed and actions do not lead to the same observation, so "
            "rollouts cannot start from its states. Make `reset(seed=...)` set all of its state."
        )
    # If its reset seeds a global generator, every replay would go on with the same draws.
    seeded = GLOBAL if states(GLOBAL) != outside else []
    reseed(generators := at_any_depth(env) + seeded, seed)
    return Start(env, observation, info, generators)


def _is_seen(observation: Any, seen: np.ndarray, env: Any) -> bool:
    return np.array_equal(as_array(observation, env.observation_space), seen)
