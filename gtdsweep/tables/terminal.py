"""Tables that fit a terminal's 100 columns. Rich's own would take minutes over a full grid's cells."""

import textwrap
from itertools import zip_longest

import pandas as pd
from rich.cells import cell_len

from gtdsweep.core.columns import Role
from gtdsweep.tables.matrix import as_matrix, narrowed
from gtdsweep.tables.sheet import GAP, WIDTH, make_sheet, side_by_side
from gtdsweep.tables.values import Cell, SheetColumn

_LONGEST_WORD = 40
_NARROWEST_TEXT = 12
_BOLD, _PLAIN = "\x1b[1m", "\x1b[0m"


def to_terminal(frame: pd.DataFrame, with_bold: bool = False) -> str:
    """Text wraps to make room. Columns that still do not fit go below."""
    if sheet := as_matrix(frame, tie_mark="="):
        sheet = narrowed(sheet, lambda column: column.width + GAP, WIDTH + GAP, WIDTH + GAP)
    else:
        sheet = make_sheet(frame).fitted()
    parts = [_filled(", ".join(sheet.constants), WIDTH)]
    for columns in side_by_side({each: _least_width(each) + GAP for each in sheet.columns}, WIDTH + GAP):
        widths = _widths(columns)
        lines = _rows(columns, widths, [[column.name] for column in columns])
        lines.append((" " * GAP).join("-" * width for width in widths))
        body = _rows(columns, widths, [column.cells for column in columns])
        added = [column for column in columns if not column.schema.names_row]
        for heading, rows in sheet.sections:
            if len(added) == 1 < len(columns) and added[0].schema.is_remark:
                rows = [row for row in rows if added[0].cells[row]]
            if heading and rows:
                lines.append(("\n" if len(lines) > 2 else "") + _filled(", ".join(heading), WIDTH))
            lines += [body[row] for row in rows]
        parts.append("\n".join(lines))
    text = "\n\n".join(filter(None, [*parts, _filled(sheet.note, WIDTH)]))
    return text if with_bold else text.replace(_BOLD, "").replace(_PLAIN, "")


def _least_width(column: SheetColumn) -> int:
    if column.is_number or column.width <= _NARROWEST_TEXT:
        return column.width
    words = (cell_len(word) for text in {column.name, *column.cells} for word in text.split())
    least = 2 * _NARROWEST_TEXT if column.role == Role.PARAMETER else _NARROWEST_TEXT
    return min(max(least, *words), _LONGEST_WORD, column.width)


def _widths(columns: list[SheetColumn]) -> list[int]:
    """Spare room goes evenly to the columns that would wrap."""
    widths = [*map(_least_width, columns)]
    for _ in range(WIDTH + GAP - sum(width + GAP for width in widths)):
        if cramped := [place for place, column in enumerate(columns) if widths[place] < column.width]:
            widths[min(cramped, key=widths.__getitem__)] += 1
    return widths


def _rows(columns: list[SheetColumn], widths: list[int], cells: list[list[str]]) -> list[str]:
    """Return the text of each row, which takes several lines where a cell wraps."""
    padded = []
    for column, width, column_cells in zip(columns, widths, cells, strict=True):
        boxes = {cell: _box(cell, width, column.is_number) for cell in set(column_cells)}
        padded.append([boxes[cell] for cell in column_cells])
    gap, rows = " " * GAP, []
    for row in zip(*padded, strict=True):
        if "\n" in (line := gap.join(row)):
            line = "\n".join(
                gap.join(part or " " * width for part, width in zip(parts, widths, strict=True)).rstrip()
                for parts in zip_longest(*(box.split("\n") for box in row))
            )
        rows.append(line.rstrip())
    return rows


def _box(cell: str | Cell, width: int, is_number: bool) -> str:
    if isinstance(cell, Cell):
        box, first = _box(str(cell), width, is_number), (cell.mean + cell.margin).partition("\n")[0]
        return box.replace(first, _BOLD + first + _PLAIN, 1) if cell.is_bold else box
    if is_number and cell.isascii() and "\n" not in cell:
        return cell.rjust(width)
    lines = [(line, " " * (width - cell_len(line))) for line in _filled(cell, width).split("\n")]
    return "\n".join(padding + line if is_number else line + padding for line, padding in lines)


def _filled(text: str, width: int) -> str:
    if max(map(cell_len, text.split("\n"))) <= width:
        return text
    has_wide_characters = cell_len(text) > len(text)
    return textwrap.fill(text, width // 2 if has_wide_characters else width, break_on_hyphens=False)
