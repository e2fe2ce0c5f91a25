"""A leaderboard as people read it: a row for each learner, and a column for each problem."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import pandas as pd

from gtdsweep.core.columns import COLUMNS, METHOD, Standing
from gtdsweep.tables.sheet_columns import formatted, is_lopsided, written_margin
from gtdsweep.tables.values import readable

_NEEDED = {"problem", "label", "standing", "holdout", "holdout_low", "holdout_high", "problem_rank"}
_RELATIVE = {"baseline", "relative", "relative_low", "relative_high"}
_RELATIVE_FORMAT = "#.3g"
_MARKS = {Standing.LEADER: "*", Standing.BETTER: "†"}


class Cell(NamedTuple):
    text: str
    margin: str = ""
    mark: str = ""
    is_bold: bool = False


@dataclass(frozen=True)
class Matrix:
    """Each row has a label, a cell for each problem, and a mean rank. The best mean rank comes first."""

    header: list[str]
    rows: list[list[Cell]]
    note: str


def as_matrix(frame: pd.DataFrame | pd.Series, tie_mark: str = "") -> Matrix | None:
    """Return None unless the frame is a leaderboard. Where bold may be lost, `tie_mark` marks the ties."""
    if not (isinstance(frame, pd.DataFrame) and len(frame) and frame.columns.is_unique):
        return None
    if not set(frame) >= _NEEDED or frame.duplicated(["problem", "label"]).any():
        return None
    is_relative = set(frame) >= _RELATIVE and frame["baseline"].nunique() == 1
    marks, header, columns = _MARKS | {Standing.TIED: tie_mark}, [], []
    for problem, rows in frame.groupby("problem", sort=False, dropna=False):
        has_ratios = is_relative and rows["relative"].notna().any()
        header.append(readable(problem) + " (absolute)" * (is_relative and not has_ratios))
        # Where the leader itself diverged, being better than it is no distinction.
        has_leader = bool((rows["standing"] == Standing.LEADER).any())
        bold = {Standing.LEADER, Standing.TIED, *[Standing.BETTER] * has_leader}
        columns.append(
            {
                row["label"]: Cell(*_numbers(row, has_ratios), marks.get(standing, ""), standing in bold)
                for row, standing in zip(rows.to_dict("records"), rows["standing"], strict=True)
            }
        )
    mean_ranks = frame.groupby("label", sort=False)["problem_rank"].mean().sort_values(kind="stable")
    rank_format = COLUMNS["mean_rank"].number_format
    body = [
        [
            Cell(readable(label)),
            *(each.get(label, Cell("")) for each in columns),
            Cell(format(rank, rank_format)),
        ]
        for label, rank in mean_ranks.items()
    ]
    baseline = readable(frame["baseline"].iloc[0]) if is_relative else None
    note = _note(frame.attrs.get(METHOD, {}), baseline, set(frame["standing"]), tie_mark)
    for remark, rows in frame.groupby("outdated") if "outdated" in frame else ():
        note += f" The results of {', '.join(rows['label'].unique())} are outdated: {remark}." * bool(remark)
    return Matrix(["learner", *header, "mean rank"], body, note)


def held_out_text(row: Mapping[Any, Any]) -> tuple[str, str]:
    """Return a row's held-out mean, and `± half the width` of its interval, or a lopsided one's ends."""
    mean, low, high = (row[name] for name in ("holdout", "holdout_low", "holdout_high"))
    write = partial(formatted, number_format=COLUMNS["holdout"].number_format)
    if is_lopsided(mean, low, high):
        return write(mean), f"({write(max(low, 0.0))}–{write(high)})"
    return write(mean), f"± {written_margin((high - low) / 2)}"


def _numbers(row: Mapping[Any, Any], is_relative: bool) -> tuple[str, str]:
    if row["standing"] == Standing.DIVERGED:
        return Standing.DIVERGED.value, ""
    if not is_relative:
        return held_out_text(row)
    ratio, low, high = (row[name] for name in ("relative", "relative_low", "relative_high"))
    ends = "–".join(formatted(end, _RELATIVE_FORMAT) for end in (max(low, 0), high))
    return formatted(ratio, _RELATIVE_FORMAT), "(unbounded)" if math.isnan(low) else f"({ends})" * (
        low < high
    )


def _note(method: Mapping[str, Any], baseline: str | None, standings: set[str], tie_mark: str) -> str:
    subject = method.get("score", "Error")
    seeds = f"{method['seeds']} held-out seeds" if method else "the held-out seeds"
    relative = f", divided by that of {baseline}" if baseline else ""
    test = "a paired t-test" + ", with Holm's correction over the whole table" * method.get("holm", False)
    sentences = [
        f"{subject}: the mean over {seeds}{relative}, with its 95% interval.",
        "* marks the leader, which has the least tuning score.",
        f"{tie_mark or 'Bold'} marks those within noise of it, by {test}.",
        *["† marks one that beat it on the held-out seeds."] * (Standing.BETTER in standings),
    ]
    return " ".join(sentences)
