"""Scoring weights on a log's rows: against their targets, or by their projected Bellman error."""

from dataclasses import dataclass, replace

import numpy as np

from gtdsweep.core.exceptions import InputError
from gtdsweep.core.notices import warn
from gtdsweep.envs.estimated.evaluator import SampledEvaluator, weight_to_reach
from gtdsweep.envs.estimated.footprints import SCALE_ROWS, log_footprint, resampling_stride
from gtdsweep.envs.estimated.resampling import Resampled
from gtdsweep.envs.evaluator import Evaluator, Facts, Measure
from gtdsweep.envs.features.maps import FeatureMap
from gtdsweep.envs.limits import MAX_FEATURES
from gtdsweep.envs.logged.episodes import Episodes
from gtdsweep.envs.logged.projection import ProjectedError
from gtdsweep.envs.logged.split import Split
from gtdsweep.envs.logged.support import check_ratios, effective_rows


def log_metrics(width: int) -> tuple[str, ...]:
    return ("rmsre", "msre", *(("rmspbe", "mspbe") if width <= MAX_FEATURES else ()))


@dataclass(frozen=True, eq=False)
class LogEvaluator:
    split: Split
    part: int  # of those that score
    features: FeatureMap
    noise_variance: np.ndarray
    held_out: Evaluator | None = None

    @property
    def metrics(self) -> tuple[str, ...]:
        return log_metrics(self.features.width)

    def measure(self, metric: str, lambda_: float) -> Measure:
        return self._estimator(metric).measure(metric, lambda_)

    def resampled(self, metric: str) -> Resampled:
        """A large unit draws the mean towards itself, which hides that share of its deviation."""
        found = self._estimator(metric).resampled(metric)
        shares = found.sizes / found.sizes.sum()
        return replace(found, widening=float(np.sum(shares**2) / np.sum(shares**2 * (1 - shares))))

    def weight_scale(self) -> float:
        """The targets may be unknown, so a bound on them takes their place."""
        steps, rows = self._scoring.steps, self._scoring.rows
        horizon = min(1 / max(1 - self.split.gamma, 1e-12), self._scoring.lengths.max() * 100)
        some = steps["features"][rows[:: -(-len(rows) // SCALE_ROWS)]]
        return weight_to_reach(np.abs(steps["rewards"]).max() * horizon, self.features(some))

    def facts(self, lambda_: float) -> Facts:
        """A log that cannot be scored still shows how it was read."""
        log = self._scoring.whole
        found: Facts = {
            "gamma": self.split.gamma,
            "rows": int(log.bounds[-1]),
            "episodes": int(log.origins[-1]) + 1,
            "effective_rows": effective_rows(log.steps["rho"]),
            "learning_rows": int(self.split.learning.lengths.sum()),
            "scoring_rows": int(self._scoring.lengths.sum()),
        }
        try:
            targets, share, _ = self.split.scored[self.part]
        except InputError as error:
            warn(f"A sweep cannot score this log by rmsre. {error}")
            return found
        at_zero = float(np.mean(targets.values**2))
        found |= {"units": len(targets.bounds) - 1, "completed_share": share}
        return found | {"rmsre_at_zero": at_zero**0.5, "msre_at_zero": at_zero}

    @property
    def _scoring(self) -> Episodes:
        return self.split.scoring[self.part]

    def _estimator(self, metric: str) -> SampledEvaluator | ProjectedError:
        steps, rows = self._scoring.steps, self._scoring.rows
        log_footprint(len(rows), self.features, [metric]).check()
        if metric.endswith("mspbe"):
            check_ratios(steps["rho"])
            return ProjectedError(self._scoring, self.split.gamma, self.features, self.noise_variance)
        targets = replace(
            self.split.scored[self.part].targets, stride=resampling_stride(len(rows), self.features)
        )
        return SampledEvaluator("msre", self.features(steps["features"][rows]), targets, self.noise_variance)
