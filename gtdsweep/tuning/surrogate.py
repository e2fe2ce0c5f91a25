"""Filling in between sampled configurations with a Gaussian process.

No two samples differ in just one parameter, and few are near the best. So those few span only a part of
each parameter's good range, even if it has no effect at all.
"""

import warnings
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

_FEWEST_FITTED, _MOST_FITTED = 8, 128
_STARTS = 16  # the best samples, from which one parameter at a time is varied
_MOST_PLACES = 256  # at which it is tried
_EVIDENCE = 3.0  # the gain in log likelihood which shows that a parameter has an effect


def reaching(points: np.ndarray, scores: np.ndarray, limit: float) -> np.ndarray:
    """Mark the coordinates at which a score of `limit` can be reached by tuning the others.

    `points` has a row for each sample, and a column for each parameter that varies.
    """
    marks = np.tile((scores <= limit)[:, None], points.shape[1])
    if len(points) < _FEWEST_FITTED or points.shape[1] < 2 or marks.all() or scores.min() <= 0:
        return marks
    ranks = np.column_stack([np.unique(column, return_inverse=True)[1] for column in points.T])
    places, merits = ranks / ranks.max(axis=0), limit / scores  # a run that diverges has a merit of 0
    best, rest = np.split(np.argsort(scores, kind="stable"), [_MOST_FITTED // 2])
    fitted, starts = np.concatenate([best, _thinned(rest, _MOST_FITTED // 2)]), best[:_STARTS]
    with threadpool_limits(1):
        model, columns = _simplest_fit(places[fitted], merits[fitted])
        origins = places[starts][:, columns]
        misses = merits[starts] - model.predict(origins)
        for index, column in enumerate(columns):
            tried = _thinned(np.argsort(places[:, column]), _MOST_PLACES)
            lines = np.repeat(origins[None], len(tried), axis=0)
            lines[..., index] = places[tried, column, None]
            predicted = model.predict(np.concatenate(lines)).reshape(len(tried), -1) + misses
            marks[tried, column] |= predicted.max(axis=1) >= 1
    marks[:, np.delete(np.arange(points.shape[1]), columns)] = True
    return marks


def _simplest_fit(places: np.ndarray, merits: np.ndarray) -> tuple[Any, list[int]]:
    """Return a model and the columns that it needs, having tried to drop each, the smoothest first."""
    columns = list(range(places.shape[1]))
    model = _fit(places, merits)
    for column in np.argsort(-model.kernel_.k1.k2.length_scale):
        if fewer := [each for each in columns if each != column]:
            simpler = _fit(places[:, fewer], merits)
            if simpler.log_marginal_likelihood() > model.log_marginal_likelihood() - _EVIDENCE:
                model, columns = simpler, fewer
    return model, columns


def _fit(places: np.ndarray, merits: np.ndarray) -> Any:
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.gaussian_process import GaussianProcessRegressor
    from sklearn.gaussian_process.kernels import Matern, WhiteKernel

    kernel = 1.0 * Matern(np.full(places.shape[1], 0.5), (0.02, 1e3)) + WhiteKernel(0.01, (1e-6, 1))
    # A length scale at its bound is what a parameter with no effect should have.
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return GaussianProcessRegressor(kernel, normalize_y=True).fit(places, merits)


def _thinned(rows: np.ndarray, most: int) -> np.ndarray:
    return rows[np.linspace(0, len(rows) - 1, min(most, len(rows))).round().astype(int)]
