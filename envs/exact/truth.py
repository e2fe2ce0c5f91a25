"""The evaluator that scores weights by a model's exact errors.

Fresh noise has mean 0 and is uncorrelated with everything else. It adds a diagonal block to A and C, and
its weights are 0 at every optimum.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gtdsweep.envs.evaluator import Facts
from gtdsweep.envs.exact.facts import facts
from gtdsweep.envs.exact.model import Model
from gtdsweep.envs.exact.quadratic import Quadratic
from gtdsweep.envs.exact.solution import Solution

SQUARED_METRICS = ("mspbe", "msve", "msbe", "neu", "mstde", "msre")
METRICS = tuple(name for squared in SQUARED_METRICS for name in (f"r{squared}", squared))


class NoiseMoments(NamedTuple):
    """The variance of each fresh noise feature as a learner sees it, in φ and in φ′."""

    variance: np.ndarray
    next_variance: np.ndarray
    max_squared_norm: float | None  # the largest ‖φ‖², unless the noise leaves it as the model has it


@dataclass(frozen=True, eq=False)
class Truth:
    solution: Solution
    noise: NoiseMoments

    metrics = METRICS
    held_out = None

    @classmethod
    def with_fresh_noise(cls, solution: Solution, sigma: np.ndarray) -> "Truth":
        max_squared_norm = math.inf if sigma.any() else None
        return cls(solution, NoiseMoments(sigma**2, solution.model.survival * sigma**2, max_squared_norm))

    @property
    def model(self) -> Model:
        return self.solution.model

    def measure(self, metric: str, lambda_: float) -> Quadratic:
        squared = metric.removeprefix("r")
        matrix, offset, constant = self.solution.error(squared, lambda_)
        diagonal = np.concatenate([np.zeros(matrix.shape[1]), self._noise_weights(squared)])
        return Quadratic(matrix, offset, diagonal, constant, root=metric != squared)

    def facts(self, lambda_: float) -> Facts:
        return facts(self, lambda_)

    def weight_scale(self) -> float:
        return float(np.abs(self.fixed_point(0.0)).max())

    def fixed_point(self, lambda_: float) -> np.ndarray:
        return self.padded(self.solution.equation(lambda_).fixed_point)

    def minimiser(self, metric: str, lambda_: float) -> np.ndarray:
        squared = metric.removeprefix("r")
        if squared == "neu" or (squared == "mspbe" and not self.solution.equation(lambda_).singular):
            return self.fixed_point(lambda_)
        return self.padded(self.solution.minimiser(squared, lambda_))

    def padded(self, theta: np.ndarray) -> np.ndarray:
        """Return the model's weights, followed by a 0 for each fresh noise feature."""
        return np.concatenate([theta, np.zeros(len(self.noise.variance))])

    def _noise_weights(self, metric: str) -> np.ndarray:
        if metric == "mstde":
            return self.noise.variance + self.model.gamma**2 * self.noise.next_variance
        return self.noise.variance**2 if metric == "neu" else self.noise.variance
