"""A log cut into episodes: split once, and then learnt from in an order that a seed chooses."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from gtdsweep.core.exceptions import InputError
from gtdsweep.envs.sampling.randomness import Purpose, generator
from gtdsweep.envs.sampling.sampler import Steps

FEWEST_EPISODES = 20


@dataclass(frozen=True, eq=False)
class Episodes:
    """Episode i is the rows of `steps` from `bounds[i]` up to `bounds[i + 1]`. Its last row ends it."""

    steps: Steps
    bounds: np.ndarray
    whole: "Episodes | None" = None  # the log that these are a part of

    @classmethod
    def of(cls, steps: Steps) -> "Episodes":
        """A log with too few episodes is cut into stretches of equal length, which then stand for them."""
        if (count := len(steps["rewards"])) < FEWEST_EPISODES:
            raise InputError(
                f"It has {count} rows, and needs {FEWEST_EPISODES} to be split for learning and scoring."
            )
        stops = np.union1d(np.flatnonzero(steps["terminated"] | steps["truncated"]) + 1, count)
        if len(stops) < FEWEST_EPISODES:
            stops = np.arange(1, FEWEST_EPISODES + 1) * count // FEWEST_EPISODES
        truncated = steps["truncated"].copy()
        truncated[stops - 1] = True
        return cls(steps | {"truncated": truncated & ~steps["terminated"]}, np.append(0, stops))

    def __len__(self) -> int:
        return len(self.bounds) - 1

    def split(self) -> tuple["Episodes", "Episodes", "Episodes"]:
        """Return those to learn from, those that score tuning seeds, and those that score held-out seeds."""
        order, fifth = generator(0, Purpose.SPLIT).permutation(len(self)), len(self) // 5
        learning, tuning, held_out = np.split(order, [len(self) - 2 * fifth, len(self) - fifth])
        return self._only(learning), self._only(tuning), self._only(held_out)

    def walk(self, seed: int, lengths: Iterable[int]) -> Iterator[Steps]:
        random, episodes, rows = generator(seed, Purpose.TRAJECTORY), np.zeros(0, int), np.zeros(0, int)
        for length in lengths:
            while len(rows) < length:
                episodes = episodes if len(episodes) else random.permutation(len(self))
                enough = np.cumsum(self._lengths(episodes[:length])).searchsorted(length - len(rows)) + 1
                rows, episodes = np.append(rows, self._rows(episodes[:enough])), episodes[enough:]
            yield self._taken(rows[:length])
            rows = rows[length:]

    def _only(self, episodes: np.ndarray) -> "Episodes":
        episodes = np.sort(episodes)
        bounds = np.append(0, np.cumsum(self._lengths(episodes)))
        return Episodes(self._taken(self._rows(episodes)), bounds, self)

    def _lengths(self, episodes: np.ndarray) -> np.ndarray:
        return self.bounds[episodes + 1] - self.bounds[episodes]

    def _rows(self, episodes: np.ndarray) -> np.ndarray:
        lengths = self._lengths(episodes)
        return np.arange(lengths.sum()) + np.repeat(self.bounds[episodes + 1] - np.cumsum(lengths), lengths)

    def _taken(self, rows: np.ndarray) -> Steps:
        return {name: values[rows] for name, values in self.steps.items()}
