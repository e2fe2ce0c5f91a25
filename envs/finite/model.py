"""The model of a finite MDP with linear features."""

from dataclasses import dataclass

import numpy as np

from gtdsweep.envs.exact.quadratic import Squares
from gtdsweep.envs.exact.solution import Solution
from gtdsweep.envs.finite.chain import Chain


@dataclass(frozen=True, eq=False)
class FiniteModel:
    """Each state has a row of `features`.

    Normalising with fresh noise multiplies that row by a random gain. `gain` and `gain_spread` are its mean
    and standard deviation in each of the chain's states.
    """

    chain: Chain
    features: np.ndarray
    gain: np.ndarray
    gain_spread: np.ndarray

    @classmethod
    def of(cls, chain: Chain, features: np.ndarray) -> "FiniteModel":
        gain = np.ones(len(chain.states))
        return cls(chain, features, gain, 0 * gain)

    @property
    def gamma(self) -> float:
        return self.chain.gamma

    @property
    def on_policy(self) -> bool:
        return self.chain.on_policy

    @property
    def independent_steps(self) -> bool:
        return self.chain.uniform

    @property
    def survival(self) -> float:
        return float(self.chain.arrivals.sum())

    def value_error(self) -> Squares:
        return self._weighted(self._means(), self.chain.values)

    def bellman_error(self, lambda_: float) -> Squares:
        means = self._means()
        one_step = np.column_stack([means - self.gamma * self.chain.moves @ means, self.chain.mean_rewards])
        traced = self.chain.traced(one_step, self.gamma * lambda_)
        return self._weighted(traced[:, :-1], traced[:, -1])

    def td_error(self) -> Squares:
        variance = self.chain.td_variance
        of_successor = variance._replace(matrix=variance.matrix @ self._means())
        return (
            self.bellman_error(0).plus(of_successor).plus(self._jitter(self.gamma**2 * self.chain.arrivals))
        )

    def return_variance(self) -> float:
        return self.chain.return_variance

    def trace_growth(self) -> float:
        return self.chain.trace_growth()

    def max_squared_norm(self) -> float:
        return float((self.features[self.chain.states] ** 2).sum(axis=1).max())

    def solution(self) -> Solution:
        """A state that is reached only as a time limit cuts the episode is unvisited, yet its φ′ counts."""
        arrivals = self.chain.arrivals * (self.chain.visits == 0)
        return Solution(self, (np.sqrt(arrivals)[:, None] * self._means())[arrivals > 0])

    def _means(self) -> np.ndarray:
        return self.gain[:, None] * self.features[self.chain.states]

    def _weighted(self, matrix: np.ndarray, offset: np.ndarray) -> Squares:
        weights = np.sqrt(self.chain.visits)
        return Squares(weights[:, None] * matrix, weights * offset).plus(self._jitter(self.chain.visits))

    def _jitter(self, weights: np.ndarray) -> Squares:
        """Return Σ weights(s)·Var(θᵀφ | s)."""
        varies = self.gain_spread > 0
        rows = (np.sqrt(weights) * self.gain_spread)[varies, None] * self.features[self.chain.states[varies]]
        return Squares(rows, np.zeros(len(rows)))
