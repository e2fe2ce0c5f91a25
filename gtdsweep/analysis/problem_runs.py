"""Winners' runs on each problem apart, even a pooled one, and how often one learner's beat another's."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cache

import numpy as np

from gtdsweep.analysis.stored import StoredSweep
from gtdsweep.analysis.winners import Winner
from gtdsweep.core.scores import Score
from gtdsweep.sweep.pools import Pool
from gtdsweep.tuning.profiles import improvement

_ENDS = ("", "_low", "_high")


def problems_of(pool: Pool) -> dict[str, Pool]:
    """Return its part on each problem, under a key that is the same for every learner."""
    return {repr(part.problem_columns): part for part in pool.apart()}


def problem_scores(
    stored: StoredSweep, pool: Pool, single: Pool | None, seeds: Sequence[int], score: Score
) -> dict[str, np.ndarray]:
    """Return each seed's score on each problem. With no `single` winner, every one is the worst."""
    if not single:
        return dict.fromkeys(problems_of(pool), np.full(len(seeds), score.metric.worst))
    return {
        key: stored.runs(part, seeds, score)[score.column][0] for key, part in problems_of(single).items()
    }


def improvement_columns(
    stored: StoredSweep, pairs: Sequence[tuple[Winner, Winner]], score: Score
) -> list[dict[str, float]]:
    """Give the chance that the first of each pair beats the second, there and over all its label's problems.

    The first is of the scores that the verdict tests, in which a pool is one problem.
    """
    seeds = stored.sweep.holdout_seeds

    @cache
    def apart(winner: Winner) -> dict[str, np.ndarray]:
        return problem_scores(stored, winner.pool, winner.single, seeds, score)

    def columns(name: str, scores: Sequence[tuple[np.ndarray, np.ndarray]]) -> dict[str, float]:
        losses = score.metric.loss(np.stack(scores, axis=1))
        # A recorded log has one run, which would make a certainty of the least difference.
        found = np.array(improvement(*losses) if len(seeds) > 1 else [np.nan] * len(_ENDS))
        return {name + end: each for end, each in zip(_ENDS, found.tolist(), strict=True)}

    by_label = defaultdict[str, list[tuple[np.ndarray, np.ndarray]]](list)
    for ours, other in pairs:
        theirs = apart(other)
        by_label[ours.pool.label] += [(own, theirs[key]) for key, own in apart(ours).items()]
    means = {label: columns("mean_p_better", scores) for label, scores in by_label.items()}
    return [
        columns("p_better", [(ours.held_out.scores, other.held_out.scores)]) | means[ours.pool.label]
        for ours, other in pairs
    ]
