"""Scoring by sparse rows, each cell rounded the same whatever its neighbours."""

import numpy as np

from gtdsweep.core.compiling.jit import compiled
from gtdsweep.core.compiling.simd import (
    WIDTH,
    aligned_zeros,
    load,
    multiply,
    multiply_add,
    splat,
    spread,
    store,
)
from gtdsweep.envs.estimated.errors import SparseQuadratic
from gtdsweep.envs.exact.quadratic import floored
from gtdsweep.learners.engines.base import Weights


class SparseRows:
    def __init__(self, measure: SparseQuadratic) -> None:
        self._features, self._root, matrix = measure.features, measure.root, measure.matrix
        # Copies of fixed types, so that one compiled version serves every measure.
        self._indices = [np.array(each, dtype=np.int64) for each in (matrix.indptr, matrix.indices)]
        self._numbers = [
            np.array(each, dtype=float) for each in (matrix.data, measure.offset, measure.diagonal)
        ]
        self._constant, self._softness = measure.constant, measure.softness
        self._tile = aligned_zeros(len(self._features), WIDTH)

    def __call__(self, weights: Weights) -> np.ndarray:
        values = weights.of(self._features)
        totals = np.empty(len(values) + WIDTH)
        for first in range(0, len(values), WIDTH):
            part = values[first : first + WIDTH]
            self._tile[:, : len(part)] = part.T
            _score_rows(self._tile, *self._indices, *self._numbers, totals[first:])
        errors = floored(totals[: len(values)] + self._constant, self._softness)
        return np.sqrt(errors) if self._root else errors


@compiled
def _score_rows(
    tile: np.ndarray,
    starts: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    offsets: np.ndarray,
    diagonal: np.ndarray,
    out: np.ndarray,
) -> None:
    total = splat(0.0)
    for j in range(len(diagonal)):
        if diagonal[j]:
            x = load(tile, j * WIDTH)
            total = multiply_add(multiply(spread(diagonal, j), x), x, total)
    for i in range(len(offsets)):
        residual = splat(-offsets[i])
        for entry in range(starts[i], starts[i + 1]):
            residual = multiply_add(spread(values, entry), load(tile, columns[entry] * WIDTH), residual)
        total = multiply_add(residual, residual, total)
    store(out, 0, total)
