"""A metric that has a function of its own, as a measure of θ on one problem."""

from collections.abc import Mapping
from copy import copy
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from gtdsweep.core.exceptions import InputError
from gtdsweep.core.metric import Metric
from gtdsweep.core.scores import RESAMPLES
from gtdsweep.envs.estimated.resampling import Resampled
from gtdsweep.envs.evaluator import Measure

if TYPE_CHECKING:
    from gtdsweep.envs.problem import Problem

# BLAS rounds by the shape of a product, so a function always gets blocks of one shape, which its tiles fill.
_BLOCK_ROWS, _BLOCK_VALUES = 48, 2**20


@dataclass(frozen=True, eq=False)
class Computed:
    """`errors` are those that the metric needs, which are solved once and not at every call."""

    metric: Metric
    problem: "Problem"
    errors: Mapping[str, Measure]

    def __call__(self, theta: Any) -> Any:
        rows = np.reshape(theta, (-1, width := self.problem.n_features))
        scores, size = np.full(len(rows), np.nan), _BLOCK_ROWS if width * _BLOCK_ROWS <= _BLOCK_VALUES else 1
        sound = np.flatnonzero(np.isfinite(rows).all(axis=1))
        for first in range(0, len(sound), size):
            some = sound[first : first + size]
            scores[some] = self.of_rows(rows[np.resize(some, size)], self.errors)[: len(some)]
        scores = self.metric.or_worst(scores).reshape(np.shape(theta)[:-1])
        return scores if scores.ndim else float(scores)

    def of_rows(self, weights: np.ndarray, errors: Mapping[str, Measure]) -> np.ndarray:
        """Call the function, on a problem whose errors are these."""
        assert self.metric.function
        problem: Any = copy(self.problem)
        problem.measure = partial(self._error, errors)
        with np.errstate(all="ignore"):  # the weights may be on their way to diverging
            scores = np.asarray(self.metric.function(weights, problem), dtype=float)
        if scores.shape != (len(weights),):
            raise InputError(
                f"The metric {self.metric} must return one number for each row of weights, but for "
                f"{len(weights)} rows it gave the shape {scores.shape}. Sum or average with axis=1."
            )
        return scores

    def _error(self, errors: Mapping[str, Measure], name: str, lambda_: float = 0) -> Measure:
        if name not in errors:
            raise InputError(f"The metric {self.metric} asks for {name}. Add that to its `needs`.")
        return self.problem.measure(name, lambda_) if lambda_ else errors[name]


@dataclass(frozen=True, eq=False)
class ResampledComputed:
    """A function of estimated errors is as uncertain as they are, so it is taken of each resample of them."""

    measure: Computed
    errors: Mapping[str, Resampled]

    @property
    def features(self) -> np.ndarray:
        return np.arange(self.measure.problem.n_features)

    @property
    def units(self) -> int:
        return min(each.units for each in self.errors.values())

    @property
    def values(self) -> int:
        return sum(each.values for each in self.errors.values())

    def shifts(self, theta: np.ndarray) -> np.ndarray:
        errors = {name: partial(self._moved, name) for name in self.errors}
        moved = [self.measure.of_rows(np.broadcast_to(row, (RESAMPLES, len(row))), errors) for row in theta]
        with np.errstate(invalid="ignore"):  # a run that diverges has no interval
            return np.array(moved) - self.measure(theta)[:, None]

    def _moved(self, name: str, copies: np.ndarray) -> np.ndarray:
        """Return each resample's error, for weights whose rows are all the same."""
        theta, resampled = np.atleast_2d(copies)[:1], self.errors[name]
        return self.measure.errors[name](theta) + resampled.shifts(theta[:, resampled.features])[0]
