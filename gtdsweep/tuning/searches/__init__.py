"""Searches choose which cells to run. Each is a function of the sweep and of the scores that it asks for."""

from functools import partial

from gtdsweep.sweep.model import Sweep
from gtdsweep.sweep.pools import Pool
from gtdsweep.tuning.searches.halving import halving
from gtdsweep.tuning.searches.search import Rounds, Search, Wanted, full_grid
from gtdsweep.tuning.searches.widening import widening

__all__ = ["Rounds", "Wanted", "start_search"]


def start_search(sweep: Sweep, pool: Pool) -> Rounds:
    search: Search = halving if sweep.halving else full_grid
    if sweep.widen:
        search = partial(widening, search, pool.learner.parameters, len(sweep.score_columns))
    return search(pool.configurations, len(sweep.seeds))
