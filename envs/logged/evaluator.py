"""Scoring weights on a log's rows: against their returns, or by their projected Bellman error."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from gtdsweep.core.exceptions import InputError
from gtdsweep.core.sparse import is_sparse
from gtdsweep.envs.evaluator import Evaluator, Facts, Measure
from gtdsweep.envs.exact.quadratic import Quadratic, Squares
from gtdsweep.envs.features.maps import FeatureMap
from gtdsweep.envs.limits import MAX_FEATURES
from gtdsweep.envs.logged.episodes import Episodes
from gtdsweep.envs.logged.returns import Returns
from gtdsweep.envs.sampled.evaluator import SampledEvaluator, weight_to_reach
from gtdsweep.envs.sampled.footprints import SCALE_ROWS, log_footprint
from gtdsweep.envs.sampled.targets import Targets

_ABOUT_INTERVALS = (
    "A seed only orders the log's episodes, so held-out intervals cover the order of episodes and not the "
    "sample of data. Another log could give other scores."
)
_STRETCH_VALUES = 2**22


def log_metrics(width: int) -> tuple[str, ...]:
    return ("rmsre", "msre", *(("rmspbe", "mspbe") if width <= MAX_FEATURES else ()))


@dataclass(frozen=True, eq=False)
class LogEvaluator:
    scoring: Episodes
    gamma: float
    features: FeatureMap
    noise_variance: np.ndarray
    known: Facts
    held_out: Evaluator | None = None

    @property
    def metrics(self) -> tuple[str, ...]:
        return log_metrics(self.features.width)

    def measure(self, metric: str, lambda_: float) -> Measure:
        log_footprint(int(self.scoring.bounds[-1]), self.features, [metric]).check()
        if metric.endswith("msre"):
            return self._against_returns().measure(metric, lambda_)
        if lambda_:
            raise InputError("On a log, the MSPBE is known only for λ = 0.")
        matrix, offset, constant = self._projected_error()
        diagonal = np.concatenate([np.zeros(self.features.width), self.noise_variance])
        return Quadratic(matrix, offset, diagonal, constant, root=metric == "rmspbe")

    def caveats(self, metrics: tuple[str, ...]) -> list[str]:
        found = [_ABOUT_INTERVALS]
        if {"rmsre", "msre"} & set(metrics):
            found += self._returns.caveats() or (self.held_out.caveats(metrics)[1:] if self.held_out else [])
        return found

    def weight_scale(self) -> float:
        """Returns may be unknown, so their bound takes their place."""
        steps = self.scoring.steps
        horizon = min(1 / max(1 - self.gamma, 1e-12), np.diff(self.scoring.bounds).max() * 100)
        some = steps["features"][:: -(-len(steps["rewards"]) // SCALE_ROWS)]
        return weight_to_reach(np.abs(steps["rewards"]).max() * horizon, self.features(some))

    def facts(self, lambda_: float) -> Facts:
        returns = self._returns
        found = self.known | {"scoring_rows": len(returns.rows), "scoring_rows_left_out": returns.left_out}
        if not returns.are_usable:
            return found
        at_zero = float(np.mean(returns.values**2))
        scores: Facts = {"rmsre_at_zero": at_zero**0.5, "msre_at_zero": at_zero}
        return found | {"effective_scoring_rows": returns.effective_rows} | scores

    @cached_property
    def _returns(self) -> Returns:
        return Returns.of(self.scoring.steps, self.gamma)

    def _against_returns(self) -> SampledEvaluator:
        returns = self._returns
        if not len(returns.rows):
            raise InputError(
                f"No scoring row has a known return: with gamma {self.gamma:g}, every episode is truncated "
                "too soon. Mark real endings in a column named terminated, lower gamma, or use rmspbe."
            )
        if not returns.are_usable:
            raise InputError(
                "The products of importance ratios along the scoring episodes are all 0, or too large to "
                "compute with, so rmsre means nothing here. Use rmspbe."
            )
        features = self.features(self.scoring.steps["features"][returns.rows])
        targets = Targets(returns.values, np.zeros_like(returns.values), np.array([0, len(returns.rows)]))
        return SampledEvaluator("msre", features, targets, self.noise_variance)

    def _projected_error(self) -> Squares:
        """Return (b − Aθ)ᵀC⁺(b − Aθ), with each feature scaled so that its units do not decide the rank."""
        a, b, c = self._means()
        used = np.flatnonzero(c.diagonal())
        lengths = np.sqrt(c.diagonal()[used])
        values, vectors = np.linalg.eigh(c[np.ix_(used, used)] / np.outer(lengths, lengths))
        kept = values > values.max(initial=0) * len(values) * np.finfo(float).eps
        whitening = (vectors[:, kept] / np.sqrt(values[kept])).T / lengths
        return Squares(whitening @ a[used], whitening @ b[used]).triangular()

    def _means(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        steps, width = self.scoring.steps, self.features.width
        count, size = len(steps["rewards"]), max(1, _STRETCH_VALUES // (self.features.active or width))
        totals: list[Any] = [0, 0, 0]
        for first in range(0, count, size):
            part = {name: values[first : first + size] for name, values in steps.items()}
            phi = self.features(part["features"])
            ahead = self.features(part["next_features"]) * (self.gamma * ~part["terminated"])[:, None]
            weighted = (phi * part["rho"][:, None]).T
            sums = weighted @ (phi - ahead), weighted @ part["rewards"], phi.T @ phi
            totals = [total + each for total, each in zip(totals, sums, strict=True)]
        a, b, c = ((total.toarray() if is_sparse(total) else total) / count for total in totals)
        return a, b, c
