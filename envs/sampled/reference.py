"""A reference estimate v̂ of the target's values, which owes nothing to a sweep's features.

Observations are sorted into cells: one for each, where they repeat, and otherwise the leaves of randomised
trees. A cell's value is the mean of its rows' returns, which v̂ itself completes where an episode is cut.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from gtdsweep.core.exceptions import InputError

Cells = Callable[[np.ndarray], Any]  # gives each observation's shares of the cells, in a sparse row

_ROWS_FOR_EACH_ENTRY = 10
_MOST_UNLISTED = 0.01
_TREES, _TRIAL_TREES = 16, 4
_LEAF_SIZES = (2560, 640, 160, 40, 10)  # the most rows
_TOLERANCE, _ERRORS_TOLERANCE = 1e-9, 1e-2


@dataclass(frozen=True, eq=False)
class Rows:
    """Transitions in their order, with flat observations."""

    observations: np.ndarray
    next_observations: np.ndarray
    rewards: np.ndarray
    rho: np.ndarray
    terminated: np.ndarray
    is_last: np.ndarray  # of its episode's rows, however that ended


class Reference:
    """Raises `InputError` if the rows do not fix the values, as when γ is 1 and no episode terminates."""

    def __init__(self, rows: Rows, gamma: float) -> None:
        self._rows, self._gamma = rows, gamma
        self._seen = seen = rows.observations[rows.rho > 0]
        if not len(seen):
            raise InputError("No step took an action that the target takes, so its values are unknown.")
        self._table: _Table | None = _Table(seen)
        cut = rows.next_observations[rows.is_last & ~rows.terminated]
        is_small = self._table.size <= max(1, len(seen) // _ROWS_FOR_EACH_ENTRY)
        if is_small and self._table.lacks(cut).sum() <= _MOST_UNLISTED * len(cut):
            self._fit = _Fit(rows, gamma, self._table)
        else:
            self._table, self._fit = None, _Fit(rows, gamma, lambda x: sparse.csr_array(np.ones((len(x), 1))))
            for _ in range(2):  # the second trees are grown on better returns
                self._fit = _Fit(rows, gamma, _grown(rows, self._fit.returns))

    def __call__(self, observations: np.ndarray) -> np.ndarray:
        return np.asarray(self._fit.cells(observations) @ self._fit.values)

    def errors(self, observations: np.ndarray, folds: np.ndarray, count: int) -> np.ndarray:
        """Return what one of `count` stretches of the rows adds to each value's error, times `count`.

        With these added, values are the jackknife's pseudo-values, which are independent between folds.
        """
        cells = self._fit.cells(observations).tocoo()
        terms = cells.data * self._fit.influences(count)[cells.col, folds[cells.row]]
        return count * np.bincount(cells.row, terms, len(observations))

    def doubts(self, observations: np.ndarray) -> np.ndarray:
        """Return how much each value depends on numbers that lie outside all that was fitted."""
        others = self._seen[np.random.default_rng(0).integers(len(self._seen), size=len(observations))]
        if self._table:
            strays = self._table.lacks(observations)[:, None]
        else:
            strays = (observations < self._seen.min(axis=0)) | (observations > self._seen.max(axis=0))
        return np.asarray(np.abs(self(observations) - self(np.where(strays, others, observations))))


class _Table:
    """An observation that is not listed has a share of every cell, and so the mean value."""

    def __init__(self, observations: np.ndarray) -> None:
        self._keys = np.unique(self._keys_of(observations))
        self.size = len(self._keys)

    def __call__(self, observations: np.ndarray) -> Any:
        places = np.where(self.lacks(observations), self.size, self._places(observations))
        return _shares(places[:, None], self.size + 1)

    def lacks(self, observations: np.ndarray) -> np.ndarray:
        return np.asarray(self._keys[self._places(observations)] != self._keys_of(observations))

    def _places(self, observations: np.ndarray) -> np.ndarray:
        return np.searchsorted(self._keys, self._keys_of(observations)).clip(max=self.size - 1)

    @staticmethod
    def _keys_of(observations: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray(observations + 0.0, float).view(f"V{8 * observations.shape[1]}").ravel()


def _grown(rows: Rows, returns: np.ndarray) -> Cells:
    """The size of the leaves is that which best predicts the later half of the rows from the earlier."""
    from sklearn.ensemble import ExtraTreesRegressor

    kept = rows.rho > 0
    x, y, weights = rows.observations[kept], returns[kept], rows.rho[kept]
    x = (x - (centre := x.mean(axis=0))) / (scale := np.where(x.std(axis=0) > 0, x.std(axis=0), 1.0))
    y, half = (y - y.mean()) / (y.std() or 1.0), (len(y) + 1) // 2

    def grow(trees: int, leaf: int, count: int) -> Any:
        forest = ExtraTreesRegressor(
            trees, min_samples_split=leaf, min_samples_leaf=1 + leaf // 40, random_state=0
        )
        return forest.fit(x[:count], y[:count], weights[:count])

    def error(leaf: int) -> float:
        predicted = grow(_TRIAL_TREES, leaf, half).predict(x[-half:])
        return float(weights[-half:] @ (predicted - y[-half:]) ** 2)

    forest = grow(_TREES, min(_LEAF_SIZES, key=error), len(y))
    firsts = np.cumsum([0, *(each.tree_.node_count for each in forest.estimators_)])
    return lambda found: _shares(forest.apply((found - centre) / scale) + firsts[:-1], firsts[-1])


def _shares(places: np.ndarray, width: int) -> Any:
    count, each = places.shape
    parts = np.full(places.size, 1 / each), places.ravel(), np.arange(count + 1) * each
    return sparse.csr_array(parts, (count, width))


class _Fit:
    """The cells' values solve a linear system, since a return is affine in them."""

    def __init__(self, rows: Rows, gamma: float, cells: Cells) -> None:
        self._rows, self._gamma, self.cells = rows, float(gamma), cells
        self._here = cells(rows.observations)
        self._next = sparse.diags_array(self._gamma * ~rows.terminated) @ cells(rows.next_observations)
        weighted = sparse.csr_array(self._here.T @ sparse.diags_array(rows.rho))
        totals = weighted.sum(axis=1)
        self._is_empty = totals == 0
        self._means = sparse.diags_array(1 / np.where(self._is_empty, 1, totals)) @ weighted
        self.values = self._solve(self._averaged(self._returns(0 * totals[:, None], 1)), _TOLERANCE)[:, 0]
        self.returns = self._returns(self.values[:, None], 1)[:, 0]

    def influences(self, count: int) -> np.ndarray:
        """Return how far the residuals in each of so many stretches of rows move each cell's value."""
        length = len(self.returns)
        folds = _shares(np.arange(length)[:, None] * count // length, count)
        sums = (self._means @ sparse.diags_array(self.returns) @ folds).toarray()
        moves = sums - (self._means @ folds).toarray() * self.values[:, None]
        moves -= moves.mean(axis=1, keepdims=True)
        is_noise = np.abs(moves).max() <= _TOLERANCE * np.abs(self.values).max()
        return 0 * moves if is_noise else self._solve(moves, _ERRORS_TOLERANCE * max(1 - self._gamma, 1e-2))

    def _returns(self, values: np.ndarray, pay: float) -> np.ndarray:
        """Return r + γ·(v̂′ + D′) for each column of values, where D = ρδ + γ·min(1, ρ)·D′."""
        from scipy.linalg.lapack import dtbtrs

        rows = self._rows
        ahead = pay * rows.rewards[:, None] + self._next @ values
        later = dtbtrs(self._bands, rows.rho[:, None] * (ahead - self._here @ values), diag="U")[0]
        ahead[:-1] += self._gamma * ~rows.is_last[:-1, None] * later[1:]
        return np.asarray(ahead)

    @cached_property
    def _bands(self) -> np.ndarray:
        carried = self._gamma * np.minimum(1, self._rows.rho) * ~self._rows.is_last
        return np.array([np.append(0, -carried[:-1]), np.ones(len(carried))])

    def _averaged(self, returns: np.ndarray) -> np.ndarray:
        means = self._means @ returns
        means[self._is_empty] = self._rows.rho @ returns / self._rows.rho.sum()
        return np.asarray(means)

    def _solve(self, known: np.ndarray, tolerance: float) -> np.ndarray:
        from scipy.sparse.linalg import LinearOperator, gmres

        def left(flat: np.ndarray) -> np.ndarray:
            values = flat.reshape(known.shape)
            return np.ravel(values - self._averaged(self._returns(values, 0)))

        system = LinearOperator((known.size, known.size), left, dtype=float)
        found, failure = gmres(system, known.ravel(), rtol=tolerance, restart=40, maxiter=25)
        if failure or np.abs(found).max() * _TOLERANCE > np.abs(known).max():
            raise InputError(
                f"Too few of its episodes terminate for their values to be found with gamma {self._gamma:g}. "
                "A truncation does not count as an ending. Lower gamma, or report it as `terminated`."
            )
        return np.asarray(found).reshape(known.shape)
