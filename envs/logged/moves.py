"""What pairs of observations show: whether they match, are a step apart, or have nothing in common."""

import numpy as np

from gtdsweep.core.values import MAX_MAGNITUDE

_SAMPLE = 20_000
_FEWEST_PAIRS = 100
_MOST_STREAMS = 64


def keys(observations: np.ndarray) -> np.ndarray:
    """Return a number for each row, which only equal rows share."""
    bits = (observations + 0.0).view(np.uint64)
    found = np.zeros(len(bits), np.uint64)
    for column in bits.T:
        found = (found ^ column) * np.uint64(0x9E3779B97F4A7C15)
        found ^= found >> np.uint64(29)
    return found


class Stride:
    """How far each number of an observation moves in these ordinary steps."""

    def __init__(self, before: np.ndarray, after: np.ndarray, rows: np.ndarray) -> None:
        rows = rows[:: len(rows) // _SAMPLE + 1]
        moves = abs(after[rows] - before[rows]) if len(rows) else np.full_like(before[:1], MAX_MAGNITUDE)
        moves = np.nan_to_num(moves, posinf=0)
        self._usual, self._long = np.quantile(moves, [0.5, 0.99], axis=0, method="higher")

    def jumps(self, before: np.ndarray, after: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Mark the rows that do not lead to the following one. Columns may be rounded differently."""
        found = np.zeros(len(rows) - 1, bool)
        for start in range(0, len(found), _SAMPLE):
            part = rows[start : start + _SAMPLE + 1]
            one, other = before[part[1:]], after[part[:-1]]
            found[start : start + _SAMPLE] = (abs(one - other) > 1e-6 * abs(one) + 1e-3 * self._usual).any(
                axis=1
            )
        return found

    def leaps(self, start: np.ndarray, end: np.ndarray) -> bool:
        """Whether many of these moves are too long to be steps, as those of a reset are."""
        return bool(len(start) and (abs(end - start) > 1.5 * self._long).any(axis=1).mean() >= 0.3)

    def restarts(self, start: np.ndarray, end: np.ndarray) -> bool:
        """Whether these moves leap, or gather from all over into one small region."""
        wide, narrow = (abs(each - np.median(each, axis=0)) for each in (start, end))
        gathers = (narrow.mean(axis=0) <= wide.mean(axis=0) / 2).mean() > 0.9 and stand_apart(wide, narrow)
        return gathers or self.leaps(start, end)


def seem_unordered(observations: np.ndarray, rows: np.ndarray) -> bool:
    """Whether these rows are no more like the following ones than chance, or far more like later ones."""
    rows = rows[rows < len(observations) - _MOST_STREAMS]
    rows = rows[:: len(rows) // _SAMPLE + 1]
    before, after = observations[rows], observations[rows + 1]
    if (
        len(rows) < _FEWEST_PAIRS
        or not np.isfinite([before, after]).all()
        or not np.ptp(before, axis=0).any()
    ):
        return False
    others = np.random.default_rng(0).permutation(after)
    near, far = abs(after - before), abs(others - before)
    spread = np.median(far, axis=0) + 0.01 * far.mean(axis=0) + 1e-300
    near, far = np.tanh(near / spread), np.tanh(far / spread)  # so that a wild reading counts for little
    if near.mean() > 0.6 * far.mean():
        for lag in range(2, _MOST_STREAMS + 1):
            later = np.tanh(abs(observations[rows[:1000] + lag] - before[:1000]) / spread).mean()
            if 0 < later < 0.6 * near.mean():
                return True
    pairs, chance = (len(np.unique(keys(np.hstack([before, each])))) for each in (after, others))
    return pairs > 0.8 * chance and not stand_apart(near, far)


def stand_apart(some: np.ndarray, others: np.ndarray) -> bool:
    """Whether any column's mean differs between two samples by far more than chance allows."""
    errors = np.vstack([some, others]).std(axis=0) * np.sqrt(1 / len(some) + 1 / len(others))
    return bool((abs(some.mean(axis=0) - others.mean(axis=0)) > 4.5 * errors + 1e-12).any())
