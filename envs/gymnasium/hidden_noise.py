"""Finding randomness that is fixed before the step that uses it, which no new seed can draw again.

A hidden state, such as a velocity or a mass that is drawn for each episode, is part of a state's value. Noise
differs in that each number is used once. We find it by altering one part of the environment at a time.
"""

import math
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from gtdsweep.envs.gymnasium.generators import at_any_depth, reseed
from gtdsweep.envs.gymnasium.parts import Part, Path, is_bulk, is_plain, name_of, parts, put
from gtdsweep.envs.gymnasium.simulator import Run, Simulator, seeded_reset
from gtdsweep.envs.gymnasium.spaces import as_array

_EPISODES, _EPISODE_STEPS = 12, 30
_SAMPLES = 300
_MOST_NUMBERS, _ENTRIES_TRIED = 200_000, 8
_LEAST_KEY, _LEAST_INDEX = 1000, 32
_READING_STEPS = 8
_UNRELATED = 0.25  # a correlation, which is four standard errors

Numbers = dict[Path, np.ndarray]
Change = Callable[[np.ndarray], None]


def find_hidden_noise(simulator: Simulator) -> str | None:
    """Say where the noise is, if there is any. Some environments draw it only at their first step."""
    run = simulator.trial()
    return _Probe(run, lead=0).cause() or _Probe(run, lead=1).cause()


class _Episode(NamedTuple):
    seed: int
    lead: list[int]  # the actions that come before its start
    seen: np.ndarray
    numbers: Numbers
    next_numbers: Numbers  # after one step, unless that was its last


class _Probe:
    """It compares episodes from `lead` steps after their resets."""

    def __init__(self, run: Run, lead: int) -> None:
        self._run, self._lead = run, lead
        self._episodes = list(map(_episode, self._starts(_EPISODES)))
        self._played: dict[int, tuple[list[int], list[np.ndarray]]] = {}

    def cause(self) -> str | None:
        if len(self._episodes) < _EPISODES // 2:
            return None
        for path in self._varied:
            if self._is_read_in_turn(path):
                return f"It draws the noise in `{name_of(path)}` before the steps that use it"
            for index in range(min(_ENTRIES_TRIED, *(each.numbers[path].size for each in self._episodes))):
                if self._is_key(path, index):
                    return f"Its noise comes from the key `{name_of(path)}`, which is no generator"
                if self._is_shock(path, index):
                    return f"It draws the noise in `{name_of(path)}` before the step that uses it"
        return "Its noise comes from a generator that cannot be reseeded" if self._is_opaque() else None

    def _is_key(self, path: Path, index: int) -> bool:
        """A key is a large whole number, and adding 1 to it changes as much as taking another key does."""
        keys = self._column(path, index)
        if not (isinstance(keys[0], int) and len(set(keys)) >= len(keys) - 1):
            return False
        if max(map(abs, keys)) < max(_LEAST_KEY, self._longest):  # it may be a place in recorded data
            return False
        nudged = self._effect(path, index, [key ^ 1 for key in keys])
        return 4 * nudged > self._effect(path, index, keys[::-1]) > 0 and not self._is_shown(path, index)

    def _is_shock(self, path: Path, index: int) -> bool:
        """A shock is new at each step, and the observation says nothing of it, but the step depends on it."""
        values = self._column(path, index)
        is_place = isinstance(values[0], int) and _LEAST_INDEX <= max(values) < self._longest
        if self._lead or is_place or len(set(values)) == 1:
            return False
        series = _ranks([_entry(numbers, path, index) for numbers in self._walk])
        if not all(abs(_correlation(series[lag:], series[:-lag])) < _UNRELATED for lag in range(1, 5)):
            return False
        others = [
            next(each for each in values[at:] + values if each != values[at]) for at in range(len(values))
        ]
        return self._effect(path, index, others, steps=1) > 0 and not self._is_shown(path, index)

    def _is_read_in_turn(self, path: Path) -> bool:
        """Steps do not write a sequence of noise, and each reads further along it than the last."""
        pairs = [(e.numbers[path], e.next_numbers[path]) for e in self._episodes if path in e.next_numbers]
        if not pairs or any(not before.ndim or before.dtype == object for before, _ in pairs):
            return False
        if any(before.size == after.size and not np.array_equal(before, after) for before, after in pairs):
            return False
        lengths = np.max([before.shape for before, _ in pairs], axis=0)
        ways = [(axis, way) for axis in range(min(2, len(lengths))) if lengths[axis] > 1 for way in (1, -1)]
        return not self._is_recorded(path) and any(
            self._advances(path, *way, lengths[way[0]]) for way in ways
        )

    def _advances(self, path: Path, axis: int, way: int, length: int) -> bool:
        drawn = np.concatenate([each.numbers[path].ravel() for each in self._episodes])
        extremes = drawn.min(), drawn.max()

        def is_read(first: int, steps: int) -> bool:
            """Whether so many steps read any entry from `first` on."""

            def fill(at: int) -> Change:
                return lambda numbers: numbers.swapaxes(0, axis)[::way][first:].fill(extremes[at % 2])

            return any(self._distance(at, path, fill(at), steps) for at in range(len(self._episodes)))

        longest = max(len(self._actions(at)[0]) for at in range(len(self._episodes)))
        reached, pauses, horizon = 0, 0, min(_READING_STEPS, longest)
        if length < horizon:  # it could not last an episode, and a few entries are read in turn by chance
            return False
        for steps in range(1, horizon + 1):
            if not is_read(reached, steps):
                if (pauses := pauses + 1) > horizon // 4:
                    return False
                continue
            unread = length
            while unread - reached > 1:
                middle = (reached + unread) // 2
                reached, unread = (middle, unread) if is_read(middle, steps) else (reached, middle)
            reached = unread
        return horizon > 1

    def _is_opaque(self) -> bool:
        """Whether two episodes part ways, though they are alike in all that we can see or seed."""
        twins = [
            at for at, each in enumerate(self._episodes) if np.array_equal(each.seen, self._episodes[0].seen)
        ]
        if self._lead or len(twins) < len(self._episodes):
            return False
        actions, states, outcomes = self._actions(0)[0], set(), set()
        for at in twins:
            found = self._restart(at)
            states.add(repr([each.value for each in found if _is_state(each)]))
            reseed(at_any_depth(self._run.env), 0)
            with suppress(Exception):  # the actions may not suit this episode
                outcomes.add(np.concatenate(list(self._outcomes(actions))).tobytes())
        return len(states) == 1 and len(outcomes) > 1

    def _is_shown(self, path: Path, index: int) -> bool:
        """Whether the observation helps to predict it."""
        seen = np.array([each for each, _ in self._sample], dtype=float)
        ranks = _ranks([_entry(numbers, path, index) for _, numbers in self._sample])
        if any(abs(_correlation(column, ranks)) > _UNRELATED for column in seen.T):
            return True
        from sklearn.ensemble import ExtraTreesRegressor

        trees = ExtraTreesRegressor(50, min_samples_leaf=2, bootstrap=True, oob_score=True, random_state=0)
        return _correlation(trees.fit(seen, ranks).oob_prediction_, ranks) > _UNRELATED

    def _is_recorded(self, path: Path) -> bool:
        """Whether it is a view or a copy of data that every episode takes a part of."""
        views = [_find(self._restart(at), path).value for at in range(2)]
        if all(isinstance(each, np.ndarray) for each in views) and views[0].base is views[1].base is not None:
            return True
        held = _numbers(self._run.env, most=math.inf)
        fixed = [each for where, each in held.items() if each.ndim and where not in self._varied]
        return any(all(_is_stretch(each.numbers[path], data) for each in self._episodes) for data in fixed)

    def _effect(self, path: Path, index: int, values: list[Any], steps: int = _EPISODE_STEPS) -> float:
        """Return how much the episodes change if each has another value for one number."""

        def setting(value: Any) -> Change:
            return lambda numbers: numbers.flat.__setitem__(index, value)

        return sum(self._distance(at, path, setting(value), steps) for at, value in enumerate(values))

    def _distance(self, at: int, path: Path, change: Change, steps: int) -> float:
        (actions, expected), total = self._actions(at), 0.0
        # A part that cannot be altered, or a state that the code cannot take, shows nothing more.
        with suppress(Exception), _altered(_find(self._restart(at), path), change):
            for found, wanted in zip(self._outcomes(actions[:steps]), expected, strict=False):
                total += float(np.nansum(np.abs(found - wanted)))
        return total

    def _actions(self, at: int) -> tuple[list[int], list[np.ndarray]]:
        """Return the behaviour's first actions in an episode, and their outcomes."""
        if at not in self._played:
            run = self._run
            run.begin(self._episodes[at].seed)
            actions = run.actions
            for action in self._episodes[at].lead:
                run.act(action)
            while run.actions is actions and len(actions) < _EPISODE_STEPS:
                run.step()
            self._restart(at)
            self._played[at] = actions[self._lead :], list(self._outcomes(actions[self._lead :]))
        return self._played[at]

    def _restart(self, at: int) -> list[Part]:
        seeded_reset(env := self._run.env, self._episodes[at].seed)
        for action in self._episodes[at].lead:
            env.step(action)
        return parts(env, through_code=True)

    def _outcomes(self, actions: list[int]) -> Iterator[np.ndarray]:
        env, last = self._run.env, np.zeros(self._episodes[0].seen.size)
        for action in actions:
            observation, reward, terminated, truncated, _ = env.step(action)
            seen = last if terminated else as_array(observation, env.observation_space).ravel()
            yield np.concatenate([seen, [float(reward), terminated]])
            if terminated or truncated:
                return

    def _starts(self, count: int) -> Iterator[Run]:
        """Yield the run at the start of each of so many episodes that lasts until then."""
        for _ in range(count):
            self._run.begin()
            self._run.skip(self._lead)
            if len(self._run.actions) == self._lead:
                yield self._run

    def _column(self, path: Path, index: int) -> list[Any]:
        return [_entry(each.numbers, path, index) for each in self._episodes]

    @cached_property
    def _varied(self) -> list[Path]:
        first, *others = (each.numbers for each in self._episodes)
        held = [path for path in first if all(path in each for each in others)]
        return [path for path in held if any(not np.array_equal(first[path], each[path]) for each in others)]

    @cached_property
    def _sample(self) -> list[tuple[np.ndarray, Numbers]]:
        """The starts of many episodes."""
        return [(run.seen.ravel(), self._entries()) for run in self._starts(_SAMPLES)]

    @cached_property
    def _walk(self) -> list[Numbers]:
        self._run.begin()
        found = []
        for _ in range(_SAMPLES):
            found.append(self._entries())
            self._run.skip(1)
        return found

    def _entries(self) -> Numbers:
        found = _numbers(self._run.env, set(self._varied))
        return {path: each.flat[:_ENTRIES_TRIED] for path, each in found.items()}

    @cached_property
    def _longest(self) -> int:
        lengths = [0]
        for part in self._restart(0):
            with suppress(Exception):  # it has none
                lengths.append(len(part.value))
        return max(lengths)


def _episode(run: Run) -> _Episode:
    start = run.episode_seed, list(run.actions), run.seen.ravel(), _numbers(run.env)
    run.skip(1)
    return _Episode(*start, _numbers(run.env) if run.actions else {})


def _numbers(env: Any, paths: set[Path] | None = None, most: float = _MOST_NUMBERS) -> Numbers:
    """Return a copy of each number that it holds, and of each sequence of them."""
    found: Numbers = {}
    for path, _, value in parts(env, through_code=True):
        is_sequence = isinstance(value, list | tuple | deque) or hasattr(type(value), "__array__")
        if (is_sequence or isinstance(value, int | float)) and (paths is None or path in paths):
            with suppress(Exception):  # it is ragged
                if 0 < math.prod(np.shape(value)) <= most:
                    numbers = np.array(value)
                    found |= {path: numbers} if numbers.dtype.kind in "biuf" or type(value) is int else {}
    return found


@contextmanager
def _altered(part: Part, change: Change) -> Iterator[None]:
    """What it was is put back, since a reset may count on that."""
    value, old = part.value, np.array(part.value)
    change(new := old.copy())

    def become(numbers: np.ndarray) -> None:
        if isinstance(value, np.ndarray):
            value[...] = numbers
        elif isinstance(value, list | deque):
            value.clear()
            value.extend(numbers.tolist())
        else:
            put(
                part,
                numbers if hasattr(value, "__array__") and numbers.ndim else type(value)(numbers.tolist()),
            )

    become(new)
    try:
        yield
    finally:
        become(old)


def _is_stretch(window: np.ndarray, data: np.ndarray) -> bool:
    """Whether each of its columns is found, unbroken, in a column of the data."""
    with np.errstate(all="ignore"):
        columns = data.reshape(len(data), -1).T.astype(window.dtype).tobytes()
    return all(each.tobytes() in columns for each in window.reshape(len(window), -1).T)


def _is_state(part: Part) -> bool:
    is_data = is_plain(part.value) or is_bulk(part.value) or isinstance(part.value, set | frozenset)
    return is_data and name_of(part.path) not in ("_np_random_seed", "_np_random", "_previous_data")


def _find(found: list[Part], path: Path) -> Part:
    return next(each for each in found if each.path == path)


def _entry(numbers: Numbers, path: Path, index: int) -> Any:
    return numbers[path].item(index) if path in numbers and index < numbers[path].size else 0


def _ranks(values: list[Any]) -> np.ndarray:
    return np.searchsorted(np.sort(found := np.array(values, dtype=float)), found).astype(float)


def _correlation(first: np.ndarray, second: np.ndarray) -> float:
    """It is NaN where either is constant, and so neither large nor small."""
    return float(np.corrcoef(first, second)[0, 1]) if np.ptp(first) and np.ptp(second) else np.nan
