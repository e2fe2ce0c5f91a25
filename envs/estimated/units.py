"""Cutting a run of test states into units, which are long enough to be independent of one another."""

from statistics import NormalDist

import numpy as np

UNITS = 50  # at most
_FEWEST_UNITS = 4
_MOST_COLUMNS = 100
_FALSE_ALARMS = 0.01  # the chance that independent states are taken for alike
_MOST_MISSED = 0.15  # the share of a mean's variance that may lie between neighbouring units


def unit_bounds(observations: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Neighbours are alike where the behaviour mixes slowly, or where a long episode has one setting."""
    count = len(values)
    flat = observations.reshape(count, -1)
    series = np.column_stack([values, flat[:, :: 1 + flat.shape[1] // _MOST_COLUMNS]]).astype(float)
    units = max(_FEWEST_UNITS, int(count / max(1, _memory(series) / _MOST_MISSED)))
    return np.linspace(0, count, min(count, UNITS, units) + 1).round().astype(int)


def _memory(series: np.ndarray) -> float:
    """Return the greatest 2Σkρₖ / (1 + 2Σρₖ) of any column, where ρₖ is its autocorrelation at lag k.

    Units of n rows miss 1/n of this, as a share of the variance. The sums stop where ρ is lost in noise.
    """
    count, columns = series.shape
    power = np.abs(np.fft.rfft(series - series.mean(axis=0), 2 * count, axis=0)) ** 2
    products = np.fft.irfft(power, axis=0)[:count]
    rho = products[1:] / np.where(products[0] > 0, products[0], np.inf)
    is_alike = rho[:1] > -NormalDist().inv_cdf(_FALSE_ALARMS / columns) / count**0.5
    rho *= is_alike & np.logical_and.accumulate(rho > count**-0.5)
    return float(np.max(2 * np.arange(1, count) @ rho / (1 + 2 * rho.sum(axis=0))))
