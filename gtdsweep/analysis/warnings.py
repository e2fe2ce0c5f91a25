"""What a reader of a best table must not miss."""

import math

import pandas as pd

from gtdsweep.core.columns import ROLES, Role
from gtdsweep.core.spelling import listed
from gtdsweep.sweep.model import Sweep


def best_warnings(best: pd.DataFrame) -> list[str]:
    return winner_warnings(best[best["rank"] == 1])


def winner_warnings(winners: pd.DataFrame) -> list[str]:
    """Return a sentence for each winner's note, and one on winners at an edge of their grid."""
    problems = winners[[name for name, role in winners.attrs[ROLES].items() if role == Role.PROBLEM]]
    envs = problems["env"].fillna("")
    telling = {
        env: [
            name
            for name in peers
            if peers[name].nunique() > 1 or (name == "env" and len(peers) < len(problems))
        ]
        for env, peers in problems.groupby(envs)
    }
    messages = []
    for index, row in winners[winners["note"] != ""].iterrows():
        place = ", ".join(f"{name}={problems.at[index, name]}" for name in telling[envs[index]])
        messages.append(f"{row['label']}{f' ({place})' if place else ''}: {_subject(row)}{row['note']}.")
    if edges := int((winners["at_edge"] != "").sum()):
        messages.append(
            f"Winners at an edge of their grid: {edges} of {len(winners)}. A wider one may do better. "
            + _how_to_widen(winners)
        )
    return messages


def _how_to_widen(winners: pd.DataFrame) -> str:
    edges = set(", ".join(winners["at_edge"]).split(", "))
    if tuned := [name for name in winners.loc[:, :"learner"] if name in edges]:
        return f"List more values of {listed(tuned)}, since `widen` extends only the axes of a learner."
    return "`search: {widen: true}` extends the listed axes of a learner."


def outdated_warnings(sweep: Sweep) -> list[str]:
    """Return a sentence for each fault that an earlier version left in the sweep's results."""
    return [
        f"Results of {sweep.name!r} from an earlier gtdsweep are outdated, and may be wrong: "
        f"{cause}. Submit the sweep again, which runs only the cells that need it."
        for cause in dict.fromkeys(fault.cause for group in sweep.groups for fault in group.faults)
    ]


def _subject(row: pd.Series) -> str:
    if math.isinf(row["score"]):  # there is no winner
        return ""
    return "the winner " if math.isinf(row["holdout"]) else "the winner is "
