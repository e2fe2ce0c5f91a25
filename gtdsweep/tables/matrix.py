"""A leaderboard as people read it: a row for each learner, and a column for each problem."""

import math
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import zip_longest
from typing import Any, NamedTuple

import pandas as pd

from gtdsweep.core.columns import COLUMNS, METHOD, Standing
from gtdsweep.tables.values import formatted, is_lopsided, readable, written_margin

_NEEDED = {"problem", "label", "standing", "holdout", "holdout_low", "holdout_high", "problem_rank"}
_RELATIVE = {"baseline", "relative", "relative_low", "relative_high"}
_RELATIVE_FORMAT = "#.3g"
_MARKS = {Standing.LEADER: "*", Standing.BETTER: "†"}
_HEADER_LENGTHS = (32, 16, 12, 8)
_LONG_LABEL, _SHORT_LABEL = 40, 16
_LONGEST_WORD = 16
_WORD = re.compile(rf"[^-=/:_ ]{{1,{_LONGEST_WORD}}}[-=/:_]? ?|.")  # a line may end after each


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
    method = frame.attrs.get(METHOD, {})
    marks, header, columns = _MARKS | {Standing.TIED: tie_mark}, [], []
    for problem, rows in frame.groupby("problem", sort=False, dropna=False):
        has_ratios = is_relative and rows["relative"].notna().any()
        header.append(readable(problem) + (" (absolute)" if is_relative and not has_ratios else ""))
        # Where the leader itself diverged, being better than it is no distinction.
        has_leader = bool((rows["standing"] == Standing.LEADER).any())
        bold = {Standing.LEADER, Standing.TIED, Standing.BETTER} if has_leader else {Standing.TIED}
        columns.append(
            {
                row["label"]: Cell(
                    *_numbers(row, has_ratios, method), marks.get(standing, ""), standing in bold
                )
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
    note = _note(method, baseline, set(frame["standing"]), tie_mark)
    for remark, rows in frame.groupby("outdated") if "outdated" in frame else ():
        if remark:
            note += f" The results of {', '.join(rows['label'].unique())} are outdated: {remark}."
    return Matrix(["learner", *header, "mean rank"], body, note)


def held_out_text(row: Mapping[Any, Any], is_error: bool) -> tuple[str, str]:
    """Return a row's held-out mean, and `± half the width` of its interval, or a lopsided one's ends."""
    mean, low, high = (row[name] for name in ("holdout", "holdout_low", "holdout_high"))
    write = partial(formatted, number_format=COLUMNS["holdout"].number_format)
    if not is_lopsided(mean, low, high):
        return write(mean), f"± {written_margin((high - low) / 2)}"
    low = max(low, 0.0) if is_error else low
    return write(mean), f"({write(low)}{', ' if low < 0 else '–'}{write(high)})"


def _numbers(row: Mapping[Any, Any], is_relative: bool, method: Mapping[str, Any]) -> tuple[str, str]:
    if row["standing"] == Standing.DIVERGED:
        return Standing.DIVERGED.value, ""
    if not is_relative:
        return held_out_text(row, method.get("is_error", False))
    ratio, low, high = (row[name] for name in ("relative", "relative_low", "relative_high"))
    ends = "–".join(formatted(end, _RELATIVE_FORMAT) for end in (max(low, 0), high))
    margin = "(unbounded)" if math.isnan(low) else f"({ends})" if low < high else ""
    return formatted(ratio, _RELATIVE_FORMAT), margin


def _note(method: Mapping[str, Any], baseline: str | None, standings: set[str], tie_mark: str) -> str:
    seeds = f"{method['seeds']} held-out seeds" if method else "the held-out seeds"
    relative = f", divided by that of {baseline}" if baseline else ""
    holm = ", with Holm's correction over the whole table" if method.get("holm") else ""
    note = (
        f"{method.get('score', 'Score')}: the mean over {seeds}{relative}, with its 95% interval. "
        "* marks the leader, which has the best tuning score. "
        f"{tie_mark or 'Bold'} marks those within noise of it, by a paired t-test{holm}."
    )
    return f"{note} † marks one that beat it on the held-out seeds." if Standing.BETTER in standings else note


@dataclass(frozen=True)
class Room:
    width: float
    width_for_one_line: float  # past this, margins go under their means
    measure: Callable[[Cell], float]  # a cell's width, with the gap beside it


@dataclass(frozen=True)
class Block:
    """Each of `rows` is a learner's, and has one or more lines of cells."""

    header: list[list[Cell]]
    rows: list[list[list[Cell]]]

    def widths(self, room: Room) -> list[float]:
        lines = [*self.header, *(line for row in self.rows for line in row)]
        return [max(map(room.measure, set(column))) for column in zip(*lines, strict=True)]

    def of_columns(self, columns: list[int]) -> "Block":
        def cut(lines: list[list[Cell]]) -> list[list[Cell]]:
            kept = ([line[column] for column in columns] for line in lines)
            return [line for line in kept if any(cell.text or cell.margin for cell in line)]

        return Block(cut(self.header), [cut(row) for row in self.rows])


def laid_out(matrix: Matrix, room: Room) -> list[Block]:
    """Headers wrap, then margins go under their means, then columns go below, with the labels again."""
    for is_stacked, label_length in ((False, _LONG_LABEL), (True, _LONG_LABEL), (True, _SHORT_LABEL)):
        rows = [_lines(row, is_stacked, label_length) for row in matrix.rows]
        for header_length in _HEADER_LENGTHS:
            block = Block(_header(matrix.header, header_length), rows)
            if sum(widths := block.widths(room)) <= (room.width if is_stacked else room.width_for_one_line):
                return [block]
    parts: list[list[int]] = [[0, 1]]
    for column in range(2, len(widths)):
        # The mean rank is never left in a block of its own.
        together = [column, column + 1] if column == len(widths) - 2 else [column]
        if column < len(widths) - 1 and sum(widths[each] for each in parts[-1] + together) > room.width:
            parts.append([0])
        parts[-1].append(column)
    return [block.of_columns(columns) for columns in parts]


def wrapped(text: str, length: int) -> list[str]:
    lines = [""]
    for word in _WORD.findall(text):
        if lines[-1] and len((lines[-1] + word).rstrip()) > length:
            lines.append("")
        lines[-1] += word
    return [line.rstrip() for line in lines]


def _header(names: list[str], length: int) -> list[list[Cell]]:
    """Each name ends on the last line."""
    upwards = zip_longest(*(wrapped(name, length)[::-1] for name in names), fillvalue="")
    return [[Cell(text) for text in line] for line in upwards][::-1]


def _lines(row: list[Cell], is_stacked: bool, label_length: int) -> list[list[Cell]]:
    label, *cells = row
    columns = [[Cell(text) for text in wrapped(label.text, label_length)]]
    columns += [
        [cell._replace(margin=""), Cell("", cell.margin.strip("()"))]
        if is_stacked and cell.margin
        else [cell]
        for cell in cells
    ]
    return [list(line) for line in zip_longest(*columns, fillvalue=Cell(""))]
