"""Going back to a state that a run has reached, so that many rollouts can start there."""

import copy
import pickle
import re
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from gtdsweep.core.exceptions import InputError
from gtdsweep.envs.gymnasium.generators import GLOBAL, at_any_depth, reseed, states
from gtdsweep.envs.gymnasium.parts import Path, differences, is_bulk, layers, parts
from gtdsweep.envs.gymnasium.simulator import Run, Simulator, Step, as_array, seeded_reset

_TRIALS, _TRIAL_STEPS = 10, 20
_LONGEST_REPLAY = 10_000
_LARGE_ARRAY_BYTES = 2**16
_SPACES = "action_space", "observation_space", "_action_space", "_observation_space"
_CHECKED_BYTES = 200_000  # of each shared part, for each state on average


class StartOver(Exception):
    """A shortcut has proved unsound and been given up, so the work that took it must be done again."""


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


@dataclass
class _Watched:
    value: Any
    checksum: int
    size: int
    credit: int  # it is checked again when this reaches its size


class Copier:
    """Its copies share an environment's large parts, for as long as no step changes those.

    Arrays are lent as views that cannot be written. `np.add.at` ignores that, so all is watched too.
    """

    def __init__(self) -> None:
        self._owned: set[Path] = set()  # what each copy needs for itself
        self._watched: dict[Path, _Watched] = {}
        self._array_sizes: dict[Path, int] = {}
        self._lent: dict[int, Any] = {}

    @contextmanager
    def lending(self, env: Any) -> Iterator[None]:
        """Copies are made and used within this. It raises `StartOver` if they change what they share."""
        self._lend(env)
        try:
            yield
        except Exception as error:
            self.check()
            if self._array_sizes and is_refused_write(error):
                # The error does not say which array it was, and the smallest is the cheapest guess.
                self._own([min(self._array_sizes, key=self._array_sizes.__getitem__)])
            raise
        self._check([path for path, each in self._watched.items() if each.credit >= each.size])

    def copy(self, thing: Any) -> Any:
        return copy.deepcopy(thing, dict(self._lent))

    def check(self) -> None:
        """Raise `StartOver` if a shared part has changed since it was last checked."""
        self._check([path for path, each in self._watched.items() if each.credit])

    def _lend(self, env: Any) -> None:
        described = [vars(layer).get(name) for layer in layers(env) for name in ("spec", "_cached_spec")]
        spaces = (vars(layer).get(name) for layer in layers(env) for name in _SPACES)
        described += [each for each in spaces if getattr(each, "_np_random", None) is None]
        self._lent, self._array_sizes = {id(each): each for each in [*described, env.observation_space]}, {}
        for path, _, value in parts(env, scalars=False):
            is_array = isinstance(value, np.ndarray) and not value.dtype.hasobject
            is_large = value.nbytes >= _LARGE_ARRAY_BYTES if is_array else is_bulk(value)
            if is_large and path not in self._owned and self._watch(path, value):
                self._lent[id(value)] = lent = value.view() if is_array else value
                if is_array:
                    lent.flags.writeable, self._array_sizes[path] = False, value.nbytes

    def _watch(self, path: Path, value: Any) -> bool:
        if (known := self._watched.get(path)) and known.value is value:
            known.credit += _CHECKED_BYTES
            return True
        self._check([path] if known and known.credit else [])
        try:
            checksum, size = _checksum(value)
        except Exception:  # each class declines in its own way
            self._owned.add(path)
            return False
        self._watched[path] = _Watched(value, checksum, size, credit=_CHECKED_BYTES)
        return True

    def _check(self, paths: list[Path]) -> None:
        watched = {path: self._watched[path] for path in paths}
        if changed := [path for path, each in watched.items() if _checksum(each.value)[0] != each.checksum]:
            self._own(changed)
        for each in watched.values():
            each.credit = 0

    def _own(self, paths: list[Path]) -> None:
        self._owned.update(paths)
        self._watched.clear()
        raise StartOver


def is_refused_write(error: Exception) -> bool:
    """Whether NumPy, numba or Cython declined to write to a lent array."""
    return bool(re.search("read-?only|write?able", f"{error} {error.__cause__}"))


def _checksum(value: Any) -> tuple[int, int]:
    """Return a checksum of its contents, and their size in bytes."""
    buffers: list[pickle.PickleBuffer] = []
    pieces: list[Any] = [pickle.dumps(value, 5, buffer_callback=buffers.append)]
    pieces += [each.raw() for each in buffers]
    return hash(tuple(map(zlib.crc32, pieces))), sum(map(len, pieces))
