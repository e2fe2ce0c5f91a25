"""What a reader of a best table must not miss."""

import pandas as pd


def best_warnings(best: pd.DataFrame) -> list[str]:
    """A sentence for each winner's note, and one on winners at an edge of their grid."""
    winners = best[best["rank"] == 1]
    problem = winners.loc[:, :"normalize"]
    varying = [name for name in problem if problem[name].nunique(dropna=False) > 1]
    messages = []
    for _, row in winners[winners["note"] != ""].iterrows():
        place = ", ".join(f"{name}={row[name]}" for name in varying if pd.notna(row[name]))
        subject = (
            "" if row["note"].startswith("every") else "the winner " + "is " * row["note"].startswith("no")
        )
        messages.append(f"{row['label']}{f' ({place})' if place else ''}: {subject}{row['note']}.")
    if edges := int((winners["at_edge"] != "").sum()):
        messages.append(
            f"{edges} of {len(winners)} winners are at an edge of their grid; a wider one may do better."
        )
    return messages
