"""What the report and a notebook say about a sweep in words."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from gtdsweep.analysis.query import Query
from gtdsweep.analysis.status import search_notes
from gtdsweep.analysis.status import status as status_of
from gtdsweep.analysis.stored import StoredSweep
from gtdsweep.analysis.warnings import best_warnings, outdated_warnings
from gtdsweep.analysis.winners import ProblemNames, by_problem
from gtdsweep.core.columns import Standing
from gtdsweep.core.metric import Metric
from gtdsweep.core.spelling import listed
from gtdsweep.sweep.model import Sweep
from gtdsweep.sweep.pool_checks import pool_warnings
from gtdsweep.sweep.pools import pools_of
from gtdsweep.tables.html import for_notebook
from gtdsweep.tables.matrix import held_out_text

_ROWS_IN_A_NOTEBOOK = 40


def progress(status: Mapping[str, Any]) -> str:
    return "{done:,} of {cells:,} cells are done, and {diverged:,} of them diverged.".format_map(status)


def tuning_notes(stored: StoredSweep) -> list[str]:
    """Say what was pooled, tuned, scaled, sampled, skipped or added. A plain grid needs no note."""
    sweep, notes = stored.sweep, []
    sizes = sorted({len(pool.problems) for pool in pools_of(sweep)})
    if sizes[-1] > 1:
        count = f"{sizes[0]} to {sizes[-1]}" if len(sizes) > 1 else sizes[0]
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
        *([] if status["state"] == "done" else [unfinished]),
        *outdated_warnings(sweep),
        *pool_warnings(pools_of(sweep), sweep.select.metric),
        *best_warnings(best),
    ]


def notebook_summary(stored: StoredSweep) -> str:
    """Return the sweep's winners and what bears on them, as HTML."""
    sweep, status, best = stored.sweep, status_of(stored.record), Query(stored).best()
    shown, rest = best.head(_ROWS_IN_A_NOTEBOOK), len(best) - _ROWS_IN_A_NOTEBOOK
    score = f"{sweep.select.column}, which is {sweep.select.meaning}"
    left_out = f"Another {rest:,} winners are left out, with their warnings. best() has them all."
    return for_notebook(
        f"{sweep.name}: {progress(status)} The winners are chosen by {score}.",
        *tuning_notes(stored)[:_ROWS_IN_A_NOTEBOOK],
        shown,
        *([left_out] if rest > 0 else []),
        *(f"Warning: {message}" for message in all_warnings(sweep, status, shown)),
    )


def verdicts(leaderboard: pd.DataFrame, metric: Metric) -> list[str]:
    """Return a sentence for each problem."""
    problems = leaderboard.groupby("problem", sort=False)
    return [_sentence(str(problem), _verdict(rows.to_dict("records"), metric)) for problem, rows in problems]


def untested_verdicts(stored: StoredSweep) -> list[str]:
    """Return what can be said without held-out seeds."""
    names, sentences = ProblemNames(stored.sweep), []
    for pools in by_problem(stored.pools({})).values():
        rankings = (stored.ranking(pool, stored.sweep.select) for pool in pools)
        scores = {each.pool.label: each.mean[each.winner] for each in rankings if each.winner is not None}
        leader = min(scores, key=lambda label: stored.sweep.select.metric.loss(scores[label]), default=None)
        verdict = (
            f"{leader} has the best tuning score, {scores[leader]:.4g}" if leader else "there is no winner"
        )
        sentences.append(_sentence(names.of(pools[0]), verdict))
    return [
        *sentences,
        "Whether that is more than noise is untested. Submit with holdout_seeds of 2 or more.",
    ]


def _sentence(problem: str, verdict: str) -> str:
    env, _, settings = problem.partition(", ")
    return f"On {env}{settings and f' ({settings})'}, {verdict}."


def _verdict(rows: Sequence[Mapping[Any, Any]], metric: Metric) -> str:
    labels = {each: [row["label"] for row in rows if row["standing"] == each] for each in Standing}
    better, tied, worse = (labels[each] for each in (Standing.BETTER, Standing.TIED, Standing.WORSE))
    if len(labels[Standing.DIVERGED]) == len(rows):
        return "every learner diverged"
    if not labels[Standing.LEADER]:
        return (
            f"{rows[0]['leader']} was best on the tuning seeds but diverged on a held-out one, and "
            f"{listed(better)} did not"
        )
    (leader,) = (row for row in rows if row["standing"] == Standing.LEADER)
    error = " ".join(held_out_text(leader, metric.is_error))
    if better:
        words = f"{leader['label']} was best on the tuning seeds, but its held-out {metric.noun} of {error}"
        words += f" is beaten by {listed(better)}"
        if tied:
            words += f", and is within noise of {listed(tied)}"
    elif tied:
        words = f"{leader['label']} leads with {error}, but that is within noise of {listed(tied)}"
    elif worse:
        words = (
            f"{leader['label']} wins with {error}, and its lead over every other learner is more than noise"
        )
    else:
        words = f"{leader['label']} has a held-out {metric.noun} of {error}"
    return f"{words}; {listed(labels[Standing.DIVERGED])} diverged" if labels[Standing.DIVERGED] else words
