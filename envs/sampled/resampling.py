"""An estimated error is a mean over units of data. Resampling the units shows how far it could be off."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from gtdsweep.core.scores import RESAMPLES
from gtdsweep.core.sparse import Features, is_sparse
from gtdsweep.envs.exact.quadratic import Squares, floored
from gtdsweep.envs.sampled.errors import folded
from gtdsweep.envs.sampled.targets import Targets

# A resample that misses the one unit with an error has no spread. Poisson's bound for one event is near 5.
_MOST_STRETCH = 5


@dataclass(frozen=True, eq=False)
class Resampled:
    """A mean squared error, or its root, under the bootstrap-t, which suits the long tail of squared errors.

    Every sum is a sparse product, because those round each cell the same whatever its neighbours.
    """

    features: np.ndarray  # the only weights that it depends on
    matrix: Features
    offset: np.ndarray
    by_unit: Features  # adds up each unit's squared residuals
    constants: np.ndarray  # for each unit
    sizes: np.ndarray  # of the units, in rows
    noise_variance: Features  # for each of `features`
    jitter: np.ndarray
    root: bool

    @classmethod
    def of(cls, rows: Features, targets: Targets, noise_variance: np.ndarray, root: bool) -> "Resampled":
        from scipy import sparse

        spans = [slice(*ends) for ends in zip(targets.bounds, targets.bounds[1:], strict=False)]
        reduce = Squares if is_sparse(rows) else folded
        parts = [reduce(rows[span], targets.values[span]) for span in spans]
        real = sparse.vstack([sparse.csr_array(each.matrix) for each in parts])
        matrix = sparse.hstack([real, sparse.csr_array((real.shape[0], len(noise_variance)))])
        variance = np.concatenate([np.zeros(rows.shape[1]), noise_variance])
        used = np.union1d(matrix.tocoo().col, np.flatnonzero(variance))
        excess = np.add.reduceat(targets.excess, targets.bounds[:-1])
        return cls(
            features=used,
            matrix=sparse.csr_array(matrix)[:, used],
            offset=np.concatenate([each.offset for each in parts])[:, None],
            by_unit=sparse.csr_array(sparse.block_diag([np.ones((1, len(each.offset))) for each in parts])),
            constants=([each.constant for each in parts] - excess)[:, None],
            sizes=np.diff(targets.bounds)[:, None],
            noise_variance=sparse.csr_array(variance[None, used]),
            jitter=targets.jitter[:, None],
            root=root,
        )

    @property
    def units(self) -> int:
        return len(self.sizes)

    def shifts(self, theta: np.ndarray) -> np.ndarray:
        """`theta` has a row of `features` for each cell. Return where each resample puts its true error.

        That is given as a distance from the estimate.
        """
        (whole, resamples), size = _means(self.units), self.sizes.mean()
        with np.errstate(all="ignore"):
            totals = self.by_unit @ (self.matrix @ theta.T - self.offset) ** 2 + self.constants
            mean = whole @ totals / size
            residuals = (totals - mean * self.sizes) / size
            moved, squares = resamples @ residuals, residuals**2
            stretch = np.sqrt(whole @ squares / (resamples @ squares - moved**2))
            error = mean + self.noise_variance @ theta.T**2
            others = error - moved * np.fmin(stretch, _MOST_STRETCH) + self.jitter
            power = 0.5 if self.root else 1
            return (floored(others, 0) ** power - floored(error, 0) ** power).T


@cache
def _means(units: int) -> tuple[Features, Features]:
    """Return the matrices that average over the sample, and over each resample.

    All learners and problems get the same resamples, so their shifts can be subtracted and pooled.
    """
    from scipy import sparse

    shares = np.full((1, units), 1 / units)
    counts = np.random.default_rng(0).multinomial(units, shares[0], RESAMPLES)
    return sparse.csr_array(shares), sparse.csr_array(counts / units)
