"""An estimated error is a mean over units of data. Resampling the units shows how far it could be off."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy import sparse

from gtdsweep.core.scores import RESAMPLES
from gtdsweep.core.sparse import Features, is_sparse
from gtdsweep.envs.exact.quadratic import Squares
from gtdsweep.envs.sampled.errors import folded
from gtdsweep.envs.sampled.targets import Targets


@dataclass(frozen=True, eq=False)
class Resampled:
    """A mean squared error, or its root, on each resample of the units.

    Every product is sparse, because those round each cell the same whatever its neighbours.
    """

    features: np.ndarray  # the only weights that it depends on
    matrix: Features
    offset: np.ndarray
    units: Features  # adds up each unit's squared residuals
    constants: np.ndarray  # for each unit
    noise_variance: Features  # for each of `features`
    shares: Features  # of each unit in the sample, which comes first, and in each resample
    jitter: np.ndarray
    root: bool

    @classmethod
    def of(cls, rows: Features, targets: Targets, noise_variance: np.ndarray, root: bool) -> "Resampled":
        spans = [slice(*ends) for ends in zip(targets.bounds, targets.bounds[1:], strict=False)]
        reduce = Squares if is_sparse(rows) else folded
        parts = [reduce(rows[span], targets.values[span]) for span in spans]
        noise = sparse.csr_array((sum(len(each.offset) for each in parts), len(noise_variance)))
        matrix = sparse.hstack([sparse.vstack([sparse.csr_array(each.matrix) for each in parts]), noise])
        variance = np.concatenate([np.zeros(rows.shape[1]), noise_variance])
        used = np.union1d(matrix.tocoo().col, np.flatnonzero(variance))
        weights = np.vstack([np.ones(len(spans)), unit_weights(len(spans))])
        return cls(
            features=used,
            matrix=sparse.csr_array(matrix)[:, used],
            offset=np.concatenate([each.offset for each in parts])[:, None],
            units=sparse.csr_array(sparse.block_diag([np.ones((1, len(each.offset))) for each in parts])),
            constants=np.array(
                [[each.constant - targets.excess[at].sum()] for each, at in zip(parts, spans, strict=True)]
            ),
            noise_variance=sparse.csr_array(variance[None, used]),
            shares=sparse.csr_array(weights / (weights @ np.diff(targets.bounds))[:, None]),
            jitter=np.concatenate([[0.0], targets.jitter])[:, None],
            root=root,
        )

    def shifts(self, theta: np.ndarray) -> np.ndarray:
        """`theta` has a row of `features` for each cell. Return how far each resample moves its error."""
        with np.errstate(all="ignore"):
            totals = self.units @ (self.matrix @ theta.T - self.offset) ** 2 + self.constants
            errors = (self.shares @ totals + self.noise_variance @ theta.T**2 + self.jitter).clip(min=0)
            errors = np.sqrt(errors) if self.root else errors
            return (errors[1:] - errors[0]).T


@cache
def unit_weights(units: int) -> np.ndarray:
    """Return the weight of each unit in each resample, with mean 1 and the variance of a bootstrap.

    Squared errors have a long tail. Weights whose skewness is 3 lean the interval as the bootstrap-t does.
    All learners and problems get the same weights, so their shifts can be subtracted and pooled.
    """
    draws = np.random.default_rng(0).gamma(4 / 9, size=(RESAMPLES, units))
    standard = (draws - draws.mean(axis=0)) / draws.std(axis=0)
    return 1 + (standard - standard.mean(axis=1, keepdims=True)) * (units / max(units - 1, 1)) ** 0.5
