"""A log's three parts: to learn from, to score the tuning seeds, and to score the held-out seeds."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from threadpoolctl import threadpool_limits

from gtdsweep.core.scores import RESAMPLES
from gtdsweep.envs.estimated.footprints import ERROR_ROWS
from gtdsweep.envs.estimated.targets import Targets
from gtdsweep.envs.logged.episodes import Episodes
from gtdsweep.envs.logged.reference import View, fitted, modelled, view_of
from gtdsweep.envs.logged.support import check_horizons, check_ratios
from gtdsweep.envs.logged.targets import Returns, Scored, steadied
from gtdsweep.envs.sampling.randomness import Purpose, generator

_UNSEEN_GAP = 4  # between an episode that a part lacks and the largest that it has


@dataclass(frozen=True, eq=False)
class Split:
    """It keeps the targets and not v̂, so problems share its fits, and workers need none."""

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
        with threadpool_limits(1):  # BLAS rounds differently for each number of threads
            found = self._targets()
        return [
            each._replace(targets=_with_unseen(each.targets, part, sums, masses))
            for part, each in zip(self.scoring, found, strict=True)
        ]

    def _targets(self) -> tuple[Scored, Scored]:
        gamma, learning, tuning = self.gamma, self.learning, self.scoring[0]
        view = view_of(learning, Returns(learning, gamma).surprises())
        reference = fitted(learning, gamma, view)
        first, held_out = (Returns(each, gamma).scored(reference, view) for each in self.scoring)
        pool = replace(learning, chosen=np.union1d(learning.chosen, tuning.chosen))
        values, _ = Returns(pool, gamma).values(reference, view)
        is_tuning = np.isin(pool.rows, tuning.rows)
        targets = steadied(_pooled(pool, gamma, view), values, is_tuning, first.noise_share)
        return first._replace(targets=replace(first.targets, values=targets)), held_out


def _pooled(pool: Episodes, gamma: float, view: View) -> np.ndarray:
    """Return the targets that a fit to these rows completes.

    A chain's values are less noisy than returns, above all off-policy, but hidden state would bias them.
    The test for that misses much in noisy rewards, so they never take the place of a reward that was seen.
    """
    returns = Returns(pool, gamma)
    if model := modelled(pool, gamma, view):
        values, targets = returns.values(model, view)
        if returns.look_markov(values, targets):
            return targets
    return returns.values(fitted(pool, gamma, view), view)[1]


def _with_unseen(targets: Targets, part: Episodes, sums: np.ndarray, masses: np.ndarray) -> Targets:
    """No resample shows a rare reward that the part happens to lack, but the rest of the log does.

    The log may lack some too, so the largest counts twice, as a Poisson count's upper bound would have it.
    """
    shares = (masses > _UNSEEN_GAP * masses[part.chosen].max()) / part.bounds[-1]
    shares[masses.argmax()] *= 2
    jitter = targets.jitter + np.sum(shares * masses) * np.random.default_rng(1).exponential(size=RESAMPLES)
    level = np.full(min(len(targets.values), ERROR_ROWS), np.sum(shares * np.abs(sums)))
    return replace(targets, jitter=jitter, errors=[*targets.errors, level])
