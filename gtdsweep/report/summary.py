"""What the report and a notebook say about a sweep in words."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from gtdsweep.analysis.query import Query
from gtdsweep.analysis.status import search_notes
from gtdsweep.analysis.status import status as status_of
from gtdsweep.analysis.stored import StoredSweep
from gtdsweep.analysis.warnings import best_warnings, outdated_warnings
from gtdsweep.core.spelling import listed
from gtdsweep.sweep.model import Sweep
from gtdsweep.sweep.pool_checks import pool_warnings
from gtdsweep.sweep.pools import pools_of
from gtdsweep.tables.html import for_notebook

_ROWS_IN_A_NOTEBOOK = 40


def progress(status: Mapping[str, Any]) -> str:
    return "{done:,} of {cells:,} cells are done, and {diverged:,} of them diverged.".format_map(status)


def tuning_notes(stored: StoredSweep) -> list[str]:
    """Say what was pooled, tuned, scaled, sampled, skipped or added. A plain grid needs no note."""
    sweep, notes = stored.sweep, []
    sizes = sorted({len(pool.problems) for pool in pools_of(sweep)})
    if sizes[-1] > 1:
        count = f"{sizes[0]} to " * (len(sizes) > 1) + str(sizes[-1])
        notes.append(
            f"Problems that differ only in {', '.join(sweep.across)} are pooled, with {count} in a pool. "
            "Each learner has one winner for a pool, and its scores are means over the pool's problems."
        )
    if sweep.tune:
        notes.append(f"Each winner is the best over {listed([*sweep.tune])} too, by the tuning seeds alone.")
    if sweep.is_scaled:
        notes.append("Each problem's errors are divided by its error at θ₀, so a run starts at 1.")
    if options := dict.fromkeys(name for problem in sweep.problems for name in problem.per_seed):
        notes.append(f"Each seed has its own {', '.join(options)}, so the intervals cover that choice too.")
    sampled: dict[tuple[str, ...], list[str]] = {}
    for label, names in {group.label: group.configurations.drawn for group in sweep.groups}.items():
        if names:
            sampled.setdefault(names, []).append(label)
    for names, labels in sampled.items():
        notes.append(f"For {', '.join(labels)}, the values of {', '.join(names)} were sampled.")
    return notes + search_notes(stored.record, sweep)


def all_warnings(sweep: Sweep, status: Mapping[str, Any], best: pd.DataFrame) -> list[str]:
    unfinished = "The sweep's state is {state}, so winners may change. {error}".format_map(status)
    return [
        *[unfinished] * (status["state"] != "done"),
        *outdated_warnings(sweep),
        *pool_warnings(pools_of(sweep), sweep.select.metric),
        *best_warnings(best),
    ]


def notebook_summary(stored: StoredSweep) -> str:
    """Return the sweep's winners and what bears on them, as HTML."""
    sweep, status, best = stored.sweep, status_of(stored.record), Query(stored).best()
    shown, rest = best.head(_ROWS_IN_A_NOTEBOOK), len(best) - _ROWS_IN_A_NOTEBOOK
    score = f"{sweep.select.column}, which is {sweep.select.meaning}"
    return for_notebook(
        f"{sweep.name}: {progress(status)} The winners are chosen by {score}.",
        *tuning_notes(stored)[:_ROWS_IN_A_NOTEBOOK],
        shown,
        *[f"Another {rest:,} winners are left out, with their warnings. best() has them all."] * (rest > 0),
        *(f"Warning: {message}" for message in all_warnings(sweep, status, shown)),
    )
