"""A pool's rows of the best table."""

from collections.abc import Sequence

import numpy as np

from gtdsweep.analysis.estimating import estimate, stored_estimate
from gtdsweep.analysis.measures import Part, best_columns
from gtdsweep.analysis.stored import StoredSweep
from gtdsweep.core.exceptions import InputError
from gtdsweep.core.notices import warn
from gtdsweep.core.scores import Score, companions
from gtdsweep.sweep.pools import Pool
from gtdsweep.tuning.estimates import Estimate
from gtdsweep.tuning.pooling import read_pool
from gtdsweep.tuning.ranking import Ranking


def leaders(stored: StoredSweep, ranking: Ranking, score: Score, top: int) -> Part:
    pool, record = ranking.pool, stored.record
    configs = ranking.order[: 1 if ranking.winner is None else top]
    held_out = _stored_held_out(stored, pool, configs, score)
    # A filter, or another score or pooling, may have a winner that the submit did not rerun.
    is_missing = ranking.winner is not None and np.isnan(held_out[0].scores).any()
    if is_missing and record.is_finished() and not record.failures():
        try:
            held_out[0] = estimate(stored, pool.only(configs[0]), stored.sweep.holdout_seeds, score)
        except InputError as error:
            warn(f"The winner of {pool.label} has no held-out score. {error}")
    return ranked_columns(stored, ranking, score, configs, held_out)


def ranked_columns(
    stored: StoredSweep, ranking: Ranking, score: Score, configs: np.ndarray, held_out: Sequence[Estimate]
) -> Part:
    """`held_out` has an estimate for each of these first configurations."""
    pool, sweep = ranking.pool, stored.sweep
    edges = [", ".join(names) for names in ranking.edges(configs, only_gaining=sweep.widen)]
    zero_scores = [pool.zero_score(score.metric, seeds) for seeds in (sweep.seeds, sweep.transfer_seeds)]
    shown, columns = best_columns(ranking, configs, held_out, edges, *zero_scores)
    if any(problem.held_out for problem in pool.problems):  # it is read beside `holdout`, so has its data
        columns["zero_score"] = np.full(len(configs), zero_scores[1])
    counts = {each.column: stored.ranking(pool, each).mean[configs] for each in companions(sweep.metrics)}
    columns = {name: columns[name] for name in ("score", "stderr")} | counts | columns
    return shown, columns | ({"problems": np.full(len(configs), len(pool.problems))} if pool.across else {})


def _stored_held_out(stored: StoredSweep, pool: Pool, configs: np.ndarray, score: Score) -> list[Estimate]:
    """Each is NaN unless that configuration was once a winner."""
    seeds = stored.sweep.holdout_seeds
    are_stored = np.full(len(configs), bool(seeds))
    if len(configs) > 1:
        are_stored = (
            read_pool(stored.record, "curves", pool, seeds[:1], [score.column], []).done[configs].any(axis=1)
        )
    missing = Estimate(np.full(len(seeds), np.nan))
    return [
        stored_estimate(stored, pool.only(config), seeds, score) if is_stored else missing
        for config, is_stored in zip(configs, are_stored, strict=True)
    ]
