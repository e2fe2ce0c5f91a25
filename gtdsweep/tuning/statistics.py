"""Means over seeds, and how far to trust them. Seeds are always the last axis."""

from functools import lru_cache

import numpy as np
from scipy.special import stdtrit

from gtdsweep.core.scores import CONFIDENCE

RESAMPLES = 1000
_FEW_SCORES = 1000  # more are resampled in parts, to bound memory


def mean_and_stderr(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """NaN values are left out. With one value or an infinite one, the standard error is NaN."""
    present = ~np.isnan(values)
    count = present.sum(axis=-1)
    with np.errstate(all="ignore"):
        mean = np.where(present, values, 0).sum(axis=-1) / count
        squares = np.where(present, (values - mean[..., None]) ** 2, 0).sum(axis=-1)
        return mean, np.sqrt(squares / (count - 1) / count)


def interval(values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the mean, and the two ends of Student's 95% interval for it."""
    mean, stderr = mean_and_stderr(values)
    margin = stderr * stdtrit((~np.isnan(values)).sum(axis=-1) - 1, (1 + CONFIDENCE) / 2)
    return mean, mean - margin, mean + margin


def win_rates(scores: np.ndarray) -> np.ndarray:
    """Return how often each row has the least mean when the seeds are resampled. Equal rows share their wins.

    The rows are finite, and the first has the least mean.
    """
    # Only a row that equals the first, or beats it on some seed, can ever win.
    rivals = np.flatnonzero((scores < scores[0]).any(axis=1) | (scores == scores[0]).all(axis=1))
    rates = np.zeros(len(scores))
    if len(rivals) == 1:
        rates[0] = 1
        return rates
    _, firsts, kinds, sizes = np.unique(
        scores[rivals], axis=0, return_index=True, return_inverse=True, return_counts=True
    )
    order = np.argsort(firsts)
    contenders = scores[rivals[firsts[order]]].T
    parts = np.array_split(_resamples(scores.shape[1]), 20 if contenders.size > _FEW_SCORES else 1)
    winners = [order[(some @ contenders).argmin(axis=1)] for some in parts]
    rates[rivals] = (np.bincount(np.concatenate(winners), minlength=len(order)) / RESAMPLES / sizes)[kinds]
    return rates


@lru_cache(1)
def _resamples(seeds: int) -> np.ndarray:
    """Return how often each seed is drawn in each."""
    return np.random.default_rng(0).multinomial(seeds, np.full(seeds, 1 / seeds), size=RESAMPLES)


def holm_adjusted(p_values: np.ndarray) -> np.ndarray:
    """Return Holm's step-down p-values. A NaN is no test, and does not count."""
    order = np.argsort(p_values)[: np.count_nonzero(~np.isnan(p_values))]
    adjusted = np.full(len(p_values), np.nan)
    adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1)).clip(max=1)
    return adjusted


def ranks(values: np.ndarray) -> np.ndarray:
    """The least value has rank 1, and equal values share the mean of their ranks."""
    return (values[:, None] > values).sum(axis=1) + ((values[:, None] == values).sum(axis=1) + 1) / 2
