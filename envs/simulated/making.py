"""From an id or a function to a `Simulator`, named by its code and by what it does."""

import json
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from gtdsweep.core.exceptions import InputError, suggest
from gtdsweep.core.inspection.opened_files import files_read
from gtdsweep.core.references import is_code, load_code
from gtdsweep.core.snapshot import Snapshot
from gtdsweep.core.user_code import blame_user
from gtdsweep.core.user_imports import project_imports
from gtdsweep.envs.definition import digest_arrays_of, digest_of
from gtdsweep.envs.sampling.sampler import Steps
from gtdsweep.envs.simulated.generators import layers
from gtdsweep.envs.simulated.simulator import Run, Simulator, begin_episode
from gtdsweep.envs.simulated.spaces import actions_of, space_of
from gtdsweep.envs.unseeded import RandomnessWatch

_VERSION = 3  # raise it with any change to how trajectories or values are drawn
_TRIAL_STEPS = 300


def make_simulator(id_: str, kwargs: str | None, target: str, behaviour: str, folder: Path) -> Simulator:
    env, make = _made(id_, json.loads(kwargs or "{}"), folder)
    codes = {
        policy: None if policy == "uniform" else Snapshot.of(policy, load_code(policy, folder))
        for policy in dict.fromkeys([target, behaviour])
    }
    space, actions = space_of(env, id_), actions_of(env, id_)
    return _tried(Simulator(_snapshot(id_, env, make), codes[target], codes[behaviour], space, actions))


def _made(id_: str, kwargs: dict[str, Any], folder: Path) -> tuple[Any, Callable[[], Any]]:
    """Return the environment, and a function that makes another."""
    try:
        import gymnasium
    except ImportError:
        raise InputError(
            "This problem needs the gymnasium package, which is not installed. Run `pip install gymnasium`, "
            "or install gtdsweep with its extra, as in `pip install '.[gymnasium]'`."
        ) from None
    if is_code(id_):
        if not callable(given := load_code(id_, folder)) and kwargs:
            raise InputError(f"kwargs has no effect, because {id_} is already made. Give a function instead.")
        make = partial(given, **kwargs) if callable(given) else lambda: given
    else:
        if ":" not in id_ and id_ not in gymnasium.registry:
            _check_known(id_, list(gymnasium.registry))
        make = partial(gymnasium.make, id_, **kwargs)
    with project_imports(folder, ""), blame_user(f"Making {id_}"):
        env = make()
    if not isinstance(env, gymnasium.Env):
        raise InputError(f"{id_} must give a gymnasium.Env, not {type(env).__name__}.")
    return env, make


def _check_known(id_: str, known: list[str]) -> None:
    versions = [each for each in known if each.rpartition("-v")[0] == (id_.rpartition("-v")[0] or id_)]
    if not versions or id_.rpartition("-v")[0]:  # with no version, Gymnasium takes the latest
        advice = f"It has {' and '.join(versions)}." if versions else suggest(id_, known)
        raise InputError(f"Gymnasium has no environment with the id {id_!r}. {advice}")


def _snapshot(id_: str, env: Any, make: Callable[[], Any]) -> Snapshot:
    """The finished environment is best, because it holds whatever it read as it was made."""
    from gymnasium.wrappers import RecordEpisodeStatistics

    with blame_user(f"Resetting {id_}"):
        begin_episode(env, 0)
    for layer in layers(env):
        if isinstance(layer, RecordEpisodeStatistics):
            layer.episode_start_time = 0.0  # the clock must not enter the digest
    reached = [(layer, type(layer).step, type(layer).reset) for layer in layers(env)]
    try:
        snapshot = Snapshot.of(id_, env, reached)
        snapshot.load()
    except InputError:
        return Snapshot.of(id_, make, reached)
    return snapshot


def _tried(simulator: Simulator) -> Simulator:
    """Run it twice, to see that a seed fixes it. What it did there joins its code in its digest."""
    with files_read() as files:
        runs = simulator.trial(), simulator.trial()
        with RandomnessWatch() as watch:  # copying a generator draws entropy too, so that is left out
            first, second = (run.take(_TRIAL_STEPS) for run in runs)
    if watch.saw_draws or not _are_same(first, second):
        raise InputError(
            f"A seed does not fix the trajectory of {simulator.env.name} under these policies. The "
            "environment must pass its seed to `super().reset(seed=seed)` and draw from `self.np_random`. "
            "A policy must draw nothing itself, and return the probability of each action instead."
        )
    _check_policies_draw_nothing(simulator)
    _check_episodes_start_afresh(runs[0], first, simulator.env.name)
    codes = [code and code.digest for code in (simulator.env, simulator.target, simulator.behaviour)]
    return replace(simulator, digest=digest_of(_VERSION, codes, files, digest_arrays_of(first)))


def _check_policies_draw_nothing(simulator: Simulator) -> None:
    """One that samples its own action would be taken to be certain of it, and every ratio would be wrong."""
    run = simulator.trial()
    with simulator.running():
        for _ in range(_TRIAL_STEPS):
            for policy in (run.policies.target, run.policies.behaviour):
                if policy(run.observation, run.info) != policy(run.observation, run.info):
                    raise InputError(
                        f"{policy.name} gives different answers for one observation. It must draw nothing "
                        "itself, and return the probability of each action instead."
                    )
            run.step()


def _check_episodes_start_afresh(run: Run, first: Steps, name: str) -> None:
    """A generator that no seed reaches is copied with the code, so every seed would get the same draws."""
    run.start_again()
    if not _are_same(first, run.take(_TRIAL_STEPS)):
        raise InputError(
            f"A seed does not fix an episode of {name}, which also depends on the episodes before it. The "
            "environment must draw from `self.np_random`, and `reset(seed=...)` must set all of its state. "
            "Leave out wrappers that keep running statistics, such as NormalizeObservation."
        )


def _are_same(first: Steps, second: Steps) -> bool:
    return all(np.array_equal(first[name], second[name]) for name in first)
