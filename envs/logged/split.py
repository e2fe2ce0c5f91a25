"""A log's three parts: to learn from, to score the tuning seeds, and to score the held-out seeds."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from threadpoolctl import threadpool_limits

from gtdsweep.core.scores import RESAMPLES
from gtdsweep.envs.estimated.footprints import ERROR_ROWS
from gtdsweep.envs.estimated.targets import Targets
from gtdsweep.envs.logged.episodes import Episodes
from gtdsweep.envs.logged.reference import fitted
from gtdsweep.envs.logged.support import check_horizons, check_ratios
from gtdsweep.envs.logged.targets import Returns, Scored
from gtdsweep.envs.sampling.randomness import Purpose, generator

_UNSEEN_GAP = 4  # between an episode that a part lacks and the largest that it has


@dataclass(frozen=True, eq=False)
class Split:
    """It keeps the targets and not v̂, so problems share one fit, and workers need none."""

    gamma: float
    learning: Episodes
    scoring: tuple[Episodes, Episodes]

    @classmethod
    def of(cls, log: Episodes, gamma: float) -> "Split":
        cut = log.cut(gamma)
        order, fifth = generator(0, Purpose.SPLIT).permutation(len(cut)), len(cut) // 5
        dealt = np.split(order, [len(cut) - 2 * fifth, len(cut) - fifth])
        learning, tuning, held_out = (replace(cut, chosen=np.sort(each)) for each in dealt)
        return cls(gamma, learning, (tuning, held_out))

    @cached_property
    def scored(self) -> list[Scored]:
        log = self.learning.whole
        check_ratios(log.steps["rho"])
        check_horizons(log, self.gamma)
        surprises = Returns(log, self.gamma).surprises()
        sums, masses = log.sums(surprises), log.sums(surprises**2)
        learning, tuning, held_out = (Returns(each, self.gamma) for each in (self.learning, *self.scoring))
        with threadpool_limits(1):  # BLAS rounds differently for each number of threads
            reference = fitted(self.learning, self.gamma, learning.surprises())
            found = tuning.scored(*reference, pooled_with=learning), held_out.scored(*reference)
        return [
            Scored(_with_unseen(targets, part, sums, masses), share)
            for part, (targets, share) in zip(self.scoring, found, strict=True)
        ]


def _with_unseen(targets: Targets, part: Episodes, sums: np.ndarray, masses: np.ndarray) -> Targets:
    """No resample shows a rare reward that the part happens to lack, but the rest of the log does.

    The log may lack some too, so the largest counts twice, as a Poisson count's upper bound would have it.
    """
    shares = (masses > _UNSEEN_GAP * masses[part.chosen].max()) / part.bounds[-1]
    shares[masses.argmax()] *= 2
    jitter = targets.jitter + np.sum(shares * masses) * np.random.default_rng(1).exponential(size=RESAMPLES)
    level = np.full(min(len(targets.values), ERROR_ROWS), np.sum(shares * np.abs(sums)))
    return replace(targets, jitter=jitter, errors=[*targets.errors, level])
