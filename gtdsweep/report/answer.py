"""What a report opens with: who wins on each problem, and how sure that is."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from gtdsweep.analysis.problem_names import ProblemNames
from gtdsweep.analysis.stored import StoredSweep
from gtdsweep.analysis.winners import by_problem
from gtdsweep.core.columns import Standing
from gtdsweep.core.metric import Metric
from gtdsweep.core.spelling import listed
from gtdsweep.tables.matrix import held_out_text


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
    error = " ".join(held_out_text(leader))
    if better:
        words = f"{leader['label']} was best on the tuning seeds, but its held-out {metric.noun} of {error}"
        words += f" is beaten by {listed(better)}" + f", and is within noise of {listed(tied)}" * bool(tied)
    elif tied:
        words = f"{leader['label']} leads with {error}, but that is within noise of {listed(tied)}"
    elif worse:
        words = (
            f"{leader['label']} wins with {error}, and its lead over every other learner is more than noise"
        )
    else:
        words = f"{leader['label']} has a held-out {metric.noun} of {error}"
    return words + f"; {listed(labels[Standing.DIVERGED])} diverged" * bool(labels[Standing.DIVERGED])
