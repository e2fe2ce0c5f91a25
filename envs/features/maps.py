"""The built-in feature maps. Each treats every observation on its own, so a batch never changes a row."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gtdsweep.core.exceptions import InputError
from gtdsweep.core.sparse import Features
from gtdsweep.envs.features.space import Space
from gtdsweep.envs.sampling.normalisation import unit_rows


@dataclass(frozen=True, eq=False)
class FeatureMap(ABC):
    space: Space

    @property
    @abstractmethod
    def width(self) -> int:
        """The number of features."""

    @property
    def active(self) -> int | None:
        """The most features that are not 0 at once, if its rows are sparse."""
        return None

    @property
    def identity(self) -> object:
        """Plain values that say what it computes. Stores hold a digest of them."""
        return None

    @abstractmethod
    def __call__(self, observations: np.ndarray) -> Features: ...

    @property
    def _ranges(self) -> list[list[float]]:
        return (self.space.ends + 0.0).tolist()


@dataclass(frozen=True, eq=False)
class Unchanged(FeatureMap):
    """For samples that hold features already."""

    most_active: int | None

    @property
    def width(self) -> int:
        return self.space.size

    @property
    def active(self) -> int | None:
        return self.most_active

    def __call__(self, observations: Features) -> Features:
        return observations


class Raw(FeatureMap):
    @property
    def width(self) -> int:
        return self.space.size + 1

    @property
    def identity(self) -> object:
        ranges = self.space.ranges
        return "raw" if ranges is None else ("raw", (ranges + 0.0).tolist())

    def __call__(self, observations: np.ndarray) -> np.ndarray:
        return np.column_stack([self.space.flat(observations), np.ones(len(observations))])


class OneHot(FeatureMap):
    """A feature for each combination of values, with the last number counting fastest."""

    @property
    def width(self) -> int:
        return math.prod(self._counts)

    @property
    def active(self) -> int:
        return 1

    @property
    def identity(self) -> object:
        return "one-hot", self._ranges

    def __call__(self, observations: np.ndarray) -> Features:
        places = self.space.flat(observations) - self.space.ends[0]
        if (strays := ((places < 0) | (places >= self._counts) | (places % 1 != 0)).any(axis=1)).any():
            raise InputError(
                f"The observation {observations[strays.argmax()]} has no one-hot feature, since it lies "
                "outside the observation space. Give `low` and `high` that hold it, and submit again."
            )
        return _ones(np.ravel_multi_index(tuple(places.T.astype(int)), self._counts)[:, None], self.width)

    @property
    def _counts(self) -> list[int]:
        return [int(span) + 1 for span in np.diff(self.space.ends, axis=0)[0]]


@dataclass(frozen=True, eq=False)
class Tiles(FeatureMap):
    """Tile coding with the offsets of Sutton and Barto (2018, section 9.5.4), which avoid the diagonal."""

    tilings: int
    tiles: int
    size: int | None  # how many features the tiles are hashed into

    @property
    def width(self) -> int:
        return self.size or self.tilings * (self.tiles + 1) ** self.space.size

    @property
    def active(self) -> int:
        return self.tilings

    @property
    def identity(self) -> object:
        return "tiles", self.tilings, self.tiles, self.size, self._ranges

    def __call__(self, observations: np.ndarray) -> Features:
        tilings = np.arange(self.tilings, dtype=np.uint64)
        indices = np.tile(tilings, (len(observations), 1))
        for axis, places in enumerate(self.space.scaled(observations).T):
            offsets = tilings * (2 * axis + 1) % self.tilings / self.tilings
            cells = (places[:, None] * self.tiles + offsets).astype(np.uint64)
            indices = (_mixed(indices) if self.size else indices * (self.tiles + 1)) + cells
        return _ones(_mixed(indices) % self.size if self.size else indices, self.width)


@dataclass(frozen=True, eq=False)
class Fourier(FeatureMap):
    """The cosine basis of Konidaris, Osentoski and Thomas (2011)."""

    order: int

    @property
    def width(self) -> int:
        return (self.order + 1) ** self.space.size

    @property
    def identity(self) -> object:
        return "fourier", self.order, self._ranges

    def __call__(self, observations: np.ndarray) -> np.ndarray:
        angles = np.zeros((len(observations), 1))
        for places in self.space.scaled(observations).T:
            terms = np.outer(places, self._frequencies)
            angles = (angles[:, :, None] + terms[:, None]).reshape(
                len(places), angles.shape[1] * terms.shape[1]
            )
        return np.cos(angles, out=angles)

    @cached_property
    def _frequencies(self) -> np.ndarray:
        return np.pi * np.arange(self.order + 1)


@dataclass(frozen=True, eq=False)
class Normalised(FeatureMap):
    inner: FeatureMap

    @property
    def width(self) -> int:
        return self.inner.width

    @property
    def active(self) -> int | None:
        return self.inner.active

    def __call__(self, observations: np.ndarray) -> Features:
        return unit_rows(self.inner(observations))


def _ones(columns: np.ndarray, width: int) -> Features:
    """Return sparse rows with a 1 in each of their columns. A column that repeats still has a 1."""
    from scipy.sparse import csr_array

    starts = np.arange(len(columns) + 1) * columns.shape[1]
    rows = csr_array((np.ones(columns.size), columns.ravel().astype(np.int64), starts), (len(columns), width))
    rows.sum_duplicates()
    rows.data[:] = 1
    return rows


def _mixed(numbers: np.ndarray) -> np.ndarray:
    """Scramble 64-bit numbers, with the constants of SplitMix64 (Steele, Lea and Flood 2014)."""
    numbers = numbers + 0x9E3779B97F4A7C15
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        numbers = (numbers ^ (numbers >> shift)) * factor
    return numbers ^ (numbers >> 31)
