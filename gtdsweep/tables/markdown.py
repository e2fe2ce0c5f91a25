"""Tables in GitHub's Markdown."""

import re
from functools import cache

import pandas as pd

from gtdsweep.tables.matrix import as_matrix
from gtdsweep.tables.sheet import make_sheet
from gtdsweep.tables.values import Cell

# An underscore inside a word is safe, and most column names have one.
_MARKUP = re.compile(r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])")


def to_markdown(frame: pd.DataFrame) -> str:
    sheet, write = as_matrix(frame) or make_sheet(frame), cache(_written)
    rows = [
        [write(column.name) for column in sheet.columns],
        ["--:" if column.is_number else ":--" for column in sheet.columns],
        *(map(write, row) for row in sheet.rows),
    ]
    table = "\n".join(f"| {' | '.join(row)} |" for row in rows)
    return "\n\n".join(filter(None, [write(", ".join(sheet.constants)), table, write(sheet.note)]))


def _written(cell: str | Cell) -> str:
    if isinstance(cell, str):
        return _MARKUP.sub(r"\\\g<0>", cell)
    mean = f"**{cell.mean}**" if cell.is_bold else cell.mean
    return mean + cell.margin + _written(cell.mark)
