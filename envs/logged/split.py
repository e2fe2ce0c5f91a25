"""A log's three parts: to learn from, to score the tuning seeds, and to score the held-out seeds."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from threadpoolctl import threadpool_limits

from gtdsweep.core.scores import RESAMPLES
from gtdsweep.envs.logged.episodes import Episodes
from gtdsweep.envs.logged.reference import View, fitted
from gtdsweep.envs.logged.support import check_horizons, check_ratios
from gtdsweep.envs.logged.targets import Returns, Scored
from gtdsweep.envs.sampled.footprints import ERROR_ROWS
from gtdsweep.envs.sampled.reference import Reference
from gtdsweep.envs.sampled.targets import Targets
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
        """Rewards have no say in what is held out, and those that are held out have none in the rest.

        Tuning episodes that were luckier than the learning ones would pick a winner for that luck.
        """
        cut = log.cut(gamma)
        held_out, rest = _dealt(cut, -cut.lengths, 5)
        luck = rest.sums(Returns(rest, gamma).surprises())
        tuning, learning = _dealt(rest, np.round(luck / (luck.std() or 1), 6), 4)  # CPUs round differently
        return cls(gamma, learning, (tuning, held_out))

    @cached_property
    def needs_reference(self) -> bool:
        steps, rows = self.learning.steps, np.concatenate([each.rows for each in self.scoring])
        return bool((steps["rho"][rows] != 1).any() or (self.gamma and steps["truncated"][rows].any()))

    @cached_property
    def scored(self) -> list[Scored]:
        log = self.learning.whole
        check_ratios(log.steps["rho"])
        check_horizons(log, self.gamma)
        surprises = Returns(log, self.gamma).surprises()
        sums, masses = log.sums(surprises), log.sums(surprises**2)
        parts = [Returns(each, self.gamma) for each in self.scoring]
        with threadpool_limits(1):  # BLAS rounds differently for each number of threads
            reference = self._reference() if self.needs_reference else None
            found = [each.completed(*reference) if reference else each.plain() for each in parts]
        return [
            Scored(_with_unseen(targets, part, sums, masses), share)
            for part, (targets, share) in zip(self.scoring, found, strict=True)
        ]

    def _reference(self) -> tuple[Reference, View]:
        return fitted(self.learning, self.gamma, Returns(self.learning, self.gamma).surprises())


def _dealt(episodes: Episodes, ranks: np.ndarray, hand: int) -> tuple[Episodes, Episodes]:
    """Return one at random of each `hand` that are neighbours in rank, and the others."""
    hands = np.tile(np.arange(hand) == 0, (-(-len(episodes) // hand), 1))
    shuffled = generator(0, Purpose.SPLIT, hand).permuted(hands, axis=1).ravel()
    is_drawn = shuffled[np.argsort(np.argsort(ranks, kind="stable"))]
    drawn, others = (replace(episodes, chosen=episodes.chosen[each]) for each in (is_drawn, ~is_drawn))
    return drawn, others


def _with_unseen(targets: Targets, part: Episodes, sums: np.ndarray, masses: np.ndarray) -> Targets:
    """No resample shows a rare reward that the part happens to lack, but the rest of the log does."""
    shares = (masses > _UNSEEN_GAP * masses[part.chosen].max()) / part.bounds[-1]
    jitter = targets.jitter + np.sum(shares * masses) * np.random.default_rng(1).exponential(size=RESAMPLES)
    level = np.full(min(len(targets.values), ERROR_ROWS), np.sum(shares * np.abs(sums)))
    return replace(targets, jitter=jitter, errors=[*targets.errors, level])
