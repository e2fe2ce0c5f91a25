"""What a feature map must know about observations."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gtdsweep.core.exceptions import InputError
from gtdsweep.core.transitions import as_numbers
from gtdsweep.core.values import MAX_MAGNITUDE

# The room between a sample and a bound, in widths of the sample.
_LOOSE_GAP = 25  # with more, the default tiles could hardly tell observations apart
_NEAR_GAP = 4  # with less, a bound is kept even if the other one means nothing
_ENDS_OF_TYPES = (-128, 127, 255, -32768, 32767, 65535)
_WILD_GAP = 2  # the same, between wild readings and the rest
_WILD_SHARE = 0.02  # of the readings, at each end


@dataclass(frozen=True, eq=False)
class Space:
    """`low` and `high` bound each number of an observation, flattened. They may be infinite."""

    shape: tuple[int, ...]
    low: np.ndarray
    high: np.ndarray
    is_discrete: bool
    is_bounded: bool = False  # whether real observations have borne out the bounds

    @classmethod
    def around(cls, rows: np.ndarray) -> "Space":
        """Return the least space that holds these observations."""
        is_discrete = bool((rows == rows.round()).all())
        return cls(rows.shape[1:], rows.min(axis=0), rows.max(axis=0), is_discrete, is_bounded=True)

    @property
    def size(self) -> int:
        return len(self.low)

    def bounded_by(self, observations: np.ndarray) -> "Space":
        """Take from a sample each bound that is missing, or that only stands for "unbounded"."""
        columns = observations.reshape(len(observations), self.size).T
        seen = np.array([_usual_range(column) for column in columns]).T
        stated = np.array([self.low, self.high])
        spans = np.where(seen[1] > seen[0], seen[1] - seen[0], 1.0)
        with np.errstate(over="ignore"):
            gaps = np.array([seen[0] - self.low, self.high - seen[1]]) / spans
        is_missing = np.abs(stated) >= MAX_MAGNITUDE
        is_loose = (is_missing | (gaps > _LOOSE_GAP) | np.isin(stated, _ENDS_OF_TYPES)).any(axis=0)
        low, high = np.where(is_missing | (is_loose & (gaps > _NEAR_GAP)), seen, stated)
        return replace(self, low=low, high=high, is_bounded=True)

    def batch(self, observations: Any) -> np.ndarray:
        """Check a batch that a user gives, and return it with the observations' own shape."""
        numbers = as_numbers("observations", observations)
        if not numbers.ndim or numbers.size != len(numbers) * self.size:
            wanted = ", ".join(["observations", *map(str, self.shape)])
            raise InputError(f"A batch of observations must have the shape ({wanted}), not {numbers.shape}.")
        if not np.isfinite(numbers).all():
            raise InputError("A batch of observations must be finite.")
        return np.asarray(observations).reshape(len(numbers), *self.shape)

    def flat(self, observations: np.ndarray) -> np.ndarray:
        return observations.reshape(len(observations), self.size).astype(float, copy=False)

    def scaled(self, observations: np.ndarray) -> np.ndarray:
        """Return each number's place in its range, from 0 to 1. One beyond the range counts as at its end."""
        spans = np.where(self.high > self.low, self.high - self.low, 1.0)
        return ((self.flat(observations) - self.low) / spans).clip(0, 1)


def _usual_range(readings: np.ndarray) -> tuple[float, float]:
    """Return the least and the greatest, but for a few that a wide gap sets apart from all the others."""
    values, count = np.sort(readings).astype(float), math.ceil(_WILD_SHARE * len(readings))
    first, last = count, len(values) - 1 - count
    if first >= last:
        return values[0], values[-1]
    low, high = values[first], values[last]
    if low == high:  # a signal that is seldom on takes its scale from its smaller readings
        others = np.unique(values[values != low])
        nearest = others[np.argsort(np.abs(others - low))][: math.ceil(len(others) / 4)]
        low, high = nearest.min(initial=low), nearest.max(initial=high)
    while True:
        reach = _WILD_GAP * (high - low)
        near = values[(values >= low - reach) & (values <= high + reach)]
        if (near[0], near[-1]) == (low, high):
            return low, high
        low, high = near[0], near[-1]
