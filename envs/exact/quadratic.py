"""Errors as sums of squares, which keep their digits near the optimum where the expanded form cancels."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np


class Squares(NamedTuple):
    """‖matrix·θ − offset‖² + constant."""

    matrix: np.ndarray
    offset: np.ndarray
    constant: float = 0.0

    def plus(self, other: "Squares") -> "Squares":
        matrix, offset = np.vstack([self.matrix, other.matrix]), np.concatenate([self.offset, other.offset])
        return Squares(matrix, offset, self.constant + other.constant)

    def triangular(self) -> "Squares":
        """Return the same function, with an upper triangular matrix of no more rows than columns."""
        width = self.matrix.shape[1]
        reduced: Any = np.linalg.qr(np.column_stack([self.matrix, self.offset]), mode="r")
        floor = self.constant + np.sum(reduced[width:, width] ** 2)
        return Squares(reduced[:width, :width].copy(), reduced[:width, width].copy(), float(floor))


def floored(estimates: Any, softness: float) -> Any:
    """Raise estimates of a squared error to 0. With `softness` they stay just above it, in their order."""
    return np.maximum(estimates, 0) + (softness**2 / (softness + np.abs(estimates)) if softness else 0)


@dataclass(frozen=True, eq=False)
class Quadratic:
    """‖matrix·θ[:m] − offset‖² + Σ diagonal·θ² + constant, or its square root if `root`.

    `matrix` is k × m, upper triangular and C-contiguous, with k ≤ m. The weights of fresh noise come after
    the first m, and enter through `diagonal` alone. The constant of an estimate may be negative, so the sum
    is `floored`.
    """

    matrix: np.ndarray
    offset: np.ndarray
    diagonal: np.ndarray
    constant: float
    root: bool
    softness: float = 0.0

    def __call__(self, theta: Any) -> Any:
        """Return the error of each θ on the last axis. It is +∞ where θ is not finite."""
        theta = np.asarray(theta, dtype=float)
        with np.errstate(over="ignore", invalid="ignore"):
            residual = theta[..., : self.matrix.shape[1]] @ self.matrix.T - self.offset
            total = (residual**2).sum(axis=-1) + (self.diagonal * theta**2).sum(axis=-1) + self.constant
        total = np.where(np.isnan(total), np.inf, floored(total, self.softness))
        error = np.sqrt(total) if self.root else total
        return float(error) if theta.ndim == 1 else error
