"""A problem's model, and its errors before fresh noise, which any amount of that noise then shares."""

from functools import cached_property
from typing import Protocol

import numpy as np

from gtdsweep.envs.exact.projection import FeatureSpace, ProjectedEquation
from gtdsweep.envs.exact.quadratic import Squares


class Model(Protocol):
    """Errors are weighted by the behaviour's visits and follow the target policy.

    `value_error` and `bellman_error` share their rows, which are orthonormal coordinates for functions of the
    state. With matrices X and Y and the latter's offset y, C = XᵀX, A = XᵀY and b = Xᵀy.
    """

    @property
    def gamma(self) -> float: ...

    @property
    def on_policy(self) -> bool:
        """Whether states are visited as the target policy would visit them."""

    @property
    def independent_steps(self) -> bool:
        """Whether each step starts afresh, so that no trace builds up."""

    @property
    def survival(self) -> float:
        """The probability that a step of the target policy does not terminate."""

    def value_error(self) -> Squares: ...

    def bellman_error(self, lambda_: float) -> Squares: ...

    def td_error(self) -> Squares: ...

    def return_variance(self) -> float: ...

    def trace_growth(self) -> float:
        """The factor by which a step multiplies the mean square of a long product of importance ratios."""

    def max_squared_norm(self) -> float:
        """The largest ‖φ‖²."""


class Solution:
    """Each part is worked out on first use and then kept, in a pickle too.

    `unvisited` has the features of any states that steps lead to but never start from.
    """

    def __init__(self, model: Model, unvisited: np.ndarray | None = None) -> None:
        self.model, self._unvisited = model, unvisited
        self._equations: dict[float, ProjectedEquation] = {}
        self._errors: dict[tuple[str, float], Squares] = {}

    @cached_property
    def space(self) -> FeatureSpace:
        return FeatureSpace(self.model.value_error().matrix)

    @cached_property
    def next_space(self) -> FeatureSpace:
        """The span of φ and φ′ together, which holds every direction of θ that a TD error depends on."""
        if self._unvisited is None or not self._unvisited.any():
            return self.space
        wider = FeatureSpace(np.vstack([self.model.value_error().matrix, self._unvisited]))
        return wider if wider.rank > self.space.rank else self.space

    def minimiser(self, metric: str, lambda_: float) -> np.ndarray:
        space = self.space if metric in ("msve", "msre") else self.next_space
        return space.minimiser(self.error(metric, lambda_))

    def effective(self, lambda_: float) -> float:
        """Return λ, or 0 where no trace builds up."""
        return 0.0 if self.model.independent_steps else lambda_

    def equation(self, lambda_: float) -> ProjectedEquation:
        if lambda_ not in self._equations:
            bellman_error = self._squares("msbe", lambda_)
            self._equations[lambda_] = ProjectedEquation(self.space, self.next_space, bellman_error)
        return self._equations[lambda_]

    def error(self, metric: str, lambda_: float) -> Squares:
        """Return a squared metric in triangular form."""
        if (metric, lambda_) not in self._errors:
            self._errors[metric, lambda_] = self._squares(metric, lambda_).triangular()
        return self._errors[metric, lambda_]

    def _squares(self, metric: str, lambda_: float) -> Squares:
        match metric:
            case "mspbe":
                return self.equation(lambda_).mspbe
            case "neu":
                return self.equation(lambda_).neu()
            case "msbe":
                return self.model.bellman_error(self.effective(lambda_))
            case "mstde":
                return self.model.td_error()
            case "msre":
                return self.model.value_error()._replace(constant=self.model.return_variance())
        return self.model.value_error()
