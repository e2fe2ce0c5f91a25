"""Tables that fit a terminal's 100 columns. Rich's own would take minutes over a full grid's cells."""

import textwrap
from collections.abc import Iterator
from itertools import zip_longest

import pandas as pd
from rich.cells import cell_len

from gtdsweep.core.columns import Role
from gtdsweep.tables.matrix import Cell, Matrix, Room, as_matrix, laid_out
from gtdsweep.tables.sheet import GAP, WIDTH, Sheet, make_sheet
from gtdsweep.tables.values import SheetColumn

_LONGEST_WORD = 40
_NARROWEST_TEXT = 12
_BOLD = "\x1b[1m{}\x1b[0m"

Block = list[tuple[SheetColumn, int]]  # columns that stand side by side, with their widths


def to_terminal(frame: pd.DataFrame, with_bold: bool = False) -> str:
    matrix = as_matrix(frame, tie_mark="=")
    return _matrix(matrix, with_bold) if matrix else _sheet(make_sheet(frame).fitted())


def _matrix(matrix: Matrix, with_bold: bool) -> str:
    """A mark stands in the gap after its cell."""

    def text(cell: Cell) -> str:
        return " ".join(filter(None, [cell.text, cell.margin]))

    def line(cells: list[Cell], widths: list[int]) -> str:
        parts: list[str] = []
        for cell, width in zip(cells, widths, strict=True):
            shown = _BOLD.format(text(cell)) if cell.is_bold and with_bold else text(cell)
            padding = " " * (width - GAP - cell_len(text(cell)))
            parts.append((padding + shown if parts else shown + padding) + cell.mark.ljust(GAP))
        return "".join(parts).rstrip()

    room, parts = Room(WIDTH + 1, WIDTH + 1, lambda cell: cell_len(text(cell)) + GAP), []
    for block in laid_out(matrix, room):
        widths = list(map(int, block.widths(room)))
        rule = [Cell("-" * (width - GAP)) for width in widths]
        lines = [*block.header, rule, *(cells for row in block.rows for cells in row)]
        parts.append("\n".join(line(cells, widths) for cells in lines))
    return "\n\n".join([*parts, "\n".join(_wrap(matrix.note, WIDTH))])


def _sheet(sheet: Sheet) -> str:
    parts = ["\n".join(_listed(sheet.constants))] if sheet.constants else []
    for block in _blocks(sheet.columns):
        header = _lines(block, [[column.name] for column, _ in block])
        rule = (" " * GAP).join("-" * width for _, width in block)
        body = _lines(block, [column.cells for column, _ in block])
        lines = [*header, rule]
        added = [column for column, _ in block if not column.schema.names_row]
        for heading, rows in sheet.sections:
            if len(added) == 1 < len(block) and added[0].schema.is_remark:
                rows = [row for row in rows if added[0].cells[row]]
            if rows:
                if heading and len(lines) > 2:
                    lines.append("")
                lines += [*_listed(heading), *(body[row] for row in rows)]
        parts.append("\n".join(lines))
    return "\n\n".join(parts)


def _listed(items: list[str]) -> list[str]:
    return _wrap(", ".join(items), WIDTH) if items else []


def _blocks(columns: list[SheetColumn]) -> Iterator[Block]:
    """Text wraps to make room. Columns that still do not fit go below, with the rows' names again."""
    if not columns:
        return
    least = [(column, _least_width(column)) for column in columns]
    names = [each for each in least if each[0].schema.names_row] or least[:1]
    block: Block = []
    for each in least:
        if block and _spare([*block, each]) < 0:
            yield _widened(block)
            block = [name for name in names if name in block and _spare([*names, each]) >= 0]
        block.append(each)
    yield _widened(block)


def _least_width(column: SheetColumn) -> int:
    widest = _full_width(column)
    if column.is_number or widest <= _NARROWEST_TEXT:
        return widest
    words = (cell_len(word) for text in {column.name, *column.cells} for word in text.split())
    return min(
        max(_NARROWEST_TEXT * (2 if column.role == Role.PARAMETER else 1), *words), _LONGEST_WORD, widest
    )


def _full_width(column: SheetColumn) -> int:
    return max(len(text) if text.isascii() else cell_len(text) for text in {column.name, *column.cells})


def _spare(block: Block) -> int:
    return WIDTH + GAP - sum(width + GAP for _, width in block)


def _widened(block: Block) -> Block:
    """Spare room goes evenly to the columns that would wrap."""
    widths, wanted = [width for _, width in block], [_full_width(column) for column, _ in block]
    for _ in range(_spare(block)):
        if cramped := [i for i, width in enumerate(widths) if width < wanted[i]]:
            widths[min(cramped, key=widths.__getitem__)] += 1
    return [(column, width) for (column, _), width in zip(block, widths, strict=True)]


def _lines(block: Block, cells: list[list[str]]) -> list[str]:
    """Return the text of each row, which takes several lines where a cell wraps."""
    padded = []
    for (column, width), column_cells in zip(block, cells, strict=True):
        boxes = {text: _box(text, width, column.is_number) for text in set(column_cells)}
        padded.append([boxes[text] for text in column_cells])
    gap, rows = " " * GAP, []
    for row in zip(*padded, strict=True):
        if "\n" in (line := gap.join(row)):
            line = "\n".join(
                gap.join(part or " " * width for part, (_, width) in zip(parts, block, strict=True)).rstrip()
                for parts in zip_longest(*(box.split("\n") for box in row))
            )
        rows.append(line.rstrip())
    return rows


def _box(text: str, width: int, is_number: bool) -> str:
    if is_number and text.isascii():
        return text.rjust(width)
    lines = [(line, " " * (width - cell_len(line))) for line in _wrap(text, width)]
    return "\n".join(padding + line if is_number else line + padding for line, padding in lines)


def _wrap(text: str, width: int) -> list[str]:
    if cell_len(text) <= width:
        return [text]
    has_wide_characters = cell_len(text) > len(text)
    return textwrap.wrap(text, width // 2 if has_wide_characters else width, break_on_hyphens=False) or [""]
