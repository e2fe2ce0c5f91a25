"""The mean squared error over given rows of features, in the form that is cheapest to score."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gtdsweep.core.sparse import Features, as_csr, is_sparse
from gtdsweep.envs.exact.quadratic import Quadratic, Squares, floored

_STRETCH_VALUES = 2**20
_MOST_REDUCED_FEATURES = 2_000  # reducing sparse rows takes time in proportion to the cube of their width
_SPARSE_TERM_COST = 2  # in terms of a triangular matrix


@dataclass(frozen=True, eq=False)
class SparseQuadratic:
    """‖matrix·x − offset‖² + Σ diagonal·x² + constant, or its square root if `root`, where x is θ[features].

    `matrix` is a `csr_array`. `features` rise, and are only those that the error depends on.
    The sum is `floored`.
    """

    features: np.ndarray
    matrix: Features
    offset: np.ndarray
    diagonal: np.ndarray
    root: bool
    constant: float = 0.0
    softness: float = 0.0

    def __call__(self, theta: Any) -> Any:
        """Return the error of each θ on the last axis. It is +∞ where θ is not finite."""
        theta = np.asarray(theta, dtype=float)
        with np.errstate(over="ignore", invalid="ignore"):
            totals = np.array([self._total(each) for each in theta.reshape(-1, theta.shape[-1])])
        errors = (np.sqrt(totals) if self.root else totals).reshape(theta.shape[:-1])
        return float(errors) if theta.ndim == 1 else errors

    def _total(self, theta: np.ndarray) -> float:
        x = theta[self.features]
        total = np.sum((self.matrix @ x - self.offset) ** 2) + np.sum(self.diagonal * x**2) + self.constant
        return floored(total, self.softness) if np.isfinite(theta).all() and not np.isnan(total) else np.inf


def mean_squared_error(
    features: Features, targets: np.ndarray, *, root: bool, noise_variance: np.ndarray
) -> Quadratic | SparseQuadratic:
    """Return (1/m)·‖features·θ[:n] − targets‖² + Σ noise_variance·θ[n:]², or its root, for m × n features."""
    count, width = features.shape
    targets, scale = np.asarray(targets, dtype=float), count**-0.5
    diagonal = np.append(np.zeros(width), noise_variance)
    if not is_sparse(features):
        squares = folded(features, targets)
    elif is_worth_reducing(width, (features := as_csr("features", features)).nnz):
        squares = by_products(features, targets)
    else:
        is_used = np.bincount(features.indices, minlength=width) > 0
        used = np.append(np.flatnonzero(is_used), width + np.arange(len(noise_variance)))
        features.resize(count, len(diagonal))
        features.data *= scale
        return SparseQuadratic(used, features[:, used], targets * scale, diagonal[used], root)
    return Quadratic(squares.matrix * scale, squares.offset * scale, diagonal, squares.constant / count, root)


def is_worth_reducing(width: int, values: int) -> bool:
    return width <= _MOST_REDUCED_FEATURES and width**2 / 2 < _SPARSE_TERM_COST * values


def stretch_rows(width: int) -> int:
    return max(4 * width, _STRETCH_VALUES // width)


def folded(rows: np.ndarray, targets: np.ndarray) -> Squares:
    """Fold the rows into a triangle, a stretch at a time."""
    width = rows.shape[1]
    total, size = Squares(np.zeros((0, width)), np.zeros(0)), stretch_rows(width)
    for first in range(0, len(rows), size):
        total = total.plus(Squares(rows[first : first + size], targets[first : first + size])).triangular()
    return total


def by_products(rows: Features, targets: np.ndarray) -> Squares:
    """Factor XᵀX, which costs far less than reflections on sparse rows.

    The error is expanded about the best θ, whose residuals come from the rows, so that little cancels.
    """
    products = (rows.T @ rows).toarray()
    lengths = np.sqrt(np.where(products.diagonal() > 0, products.diagonal(), 1.0))
    values, vectors = np.linalg.eigh(products / np.outer(lengths, lengths))
    kept = values > values[-1] * len(values) * np.finfo(float).eps
    sizes, axes = np.sqrt(values[kept])[:, None], vectors[:, kept].T
    factor, whitening = sizes * axes * lengths, axes / sizes / lengths
    best = whitening @ (rows.T @ targets) @ whitening
    residuals = targets - rows @ best
    explained = whitening @ (rows.T @ residuals)
    floor = max(0.0, float(residuals @ residuals - explained @ explained))
    return Squares(factor, factor @ best + explained, floor).triangular()
