"""Noisy targets, and how much their noise adds to a squared error."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from gtdsweep.core.scores import RESAMPLES


@dataclass(frozen=True, eq=False)
class Targets:
    """(prediction − value)² − excess is, for each row, an unbiased estimate of the squared error."""

    values: np.ndarray
    excess: np.ndarray
    bounds: np.ndarray  # of the units, which are runs of rows that are independent of one another
    jitter: np.ndarray = field(default_factory=lambda: np.zeros(RESAMPLES))  # noise that no one unit has
    errors: Sequence[np.ndarray] = ()  # independent ones that all units share, at evenly spaced rows
    stride: int = 1  # between the rows that are resampled; above 1 it can only widen an interval on average


def monte_carlo_targets(
    observations: np.ndarray, means: np.ndarray, variances: np.ndarray, bounds: np.ndarray
) -> Targets:
    """Take the Monte Carlo variance out, and where observations repeat, the variance of hidden state.

    The means that share an observation vary by both, so their spread takes the place of `variances`.
    """
    count = len(means)
    _, kinds, sizes = np.unique(
        observations.reshape(count, -1), axis=0, return_inverse=True, return_counts=True
    )
    kinds = kinds.ravel()
    squares = (means - (np.bincount(kinds, means) / sizes)[kinds]) ** 2
    spreads = np.bincount(kinds, squares) / np.maximum(sizes - 1, 1)
    repeats = sizes[kinds]
    excess = np.where(repeats > 1, squares + (spreads / sizes)[kinds], variances)
    if (alone := np.count_nonzero(repeats == 1)) <= count / 2:
        # An observation that is seen once is taken to hide as much as the rarer ones that repeat.
        hidden = squares * repeats / np.maximum(repeats - 1, 1) - variances
        shares = (repeats > 1) / repeats
        excess += alone * hidden * shares / shares.sum()
    # Resampling is linear in the error of an observation's mean target, so it misses that error's square.
    draws = np.random.default_rng(0).chisquare(1, (RESAMPLES, len(noisy := spreads[spreads > 0])))
    jitter = ((draws - 1) * noisy).sum(axis=1) + _unseen_pair(variances[repeats == 1])
    return Targets(means, excess, bounds, jitter / count)


def _unseen_pair(variances: np.ndarray) -> np.ndarray:
    """A rare reward adds to a squared value only if two of one state's rollouts meet it, and none may.

    No resample could show that, so allow for one more such pair, as a Poisson count's upper bound does.
    """
    pair = 2 * np.average(variances, weights=variances) if variances.any() else 0.0
    return np.asarray(pair * np.random.default_rng(1).exponential(size=RESAMPLES))
