"""Tables for the body of a LaTeX document. They are ASCII, and need no package."""

import re
import textwrap
import unicodedata
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import pandas as pd
from pylatexenc.latexencode import unicode_to_latex

from gtdsweep.core.columns import Role
from gtdsweep.tables.matrix import Block, Cell, Matrix, Room, as_matrix, laid_out
from gtdsweep.tables.sheet import WIDTH, Sheet, make_sheet

_ROWS_ON_A_PAGE = 50  # a tabular cannot break across pages
_PAGE, _COLUMN = 345, 229  # the points in a line of an `article`, with one column and with two
_BOLD = 1.15  # how much wider it is

# The characters that pylatexenc can write without a package.
_NEEDS_NO_PACKAGE = re.compile("(?![«»ÐÞðþĄąĐđĘęĮįŉŊŋŲųΐ])[ -~\xa0-žΆ-ώ–—‘’“”†…⁰-₎€←-↓−√∞≈≠≤≥]")
# After \\, a [ or * would be its argument. The others would come out as quotes or a dash.
_OWN = {"[": "{[}", "*": "{*}", '"': r"\texttt{\char34}", "`": r"\textasciigrave{}", "|": r"\textbar{}"}
# In ems, rounded up from those of Computer Modern at 8 points.
_WIDTHS = (
    dict.fromkeys("abcdeghknopquvxyz–_/$*", 0.56)
    | dict.fromkeys("0123456789", 0.535)
    | dict.fromkeys("fijl.,:;[]!' -", 0.33)
    | dict.fromkeys("rst()I", 0.42)
    | dict.fromkeys("MW@", 1.1)
)
_OTHER_WIDTH = 0.89


class _Type(NamedTuple):
    size: str
    em: float  # in points
    padding: int  # on each side of a column

    def width(self, cell: Cell) -> float:
        text = _ems(cell.text) * (_BOLD if cell.is_bold else 1) + _ems(
            " " if cell.text and cell.margin else ""
        )
        return text * self.em + _ems(cell.margin) * _SMALL.em + 2 * self.padding


_NORMAL, _SMALL = _Type(r"\footnotesize", 8, 4), _Type(r"\scriptsize", 7.5, 2)


def to_latex(frame: pd.DataFrame) -> str:
    matrix = as_matrix(frame)
    return _matrix(matrix) if matrix else _sheet(make_sheet(frame).fitted())


def _sheet(sheet: Sheet) -> str:
    escape = cache(_escaped)
    size, notes = r"\scriptsize" if sheet.is_too_wide else r"\footnotesize", {}
    if sheet.is_too_wide and sheet.columns[0].role == Role.LABEL and sheet.columns[-1].schema.is_remark:
        notes = {number: [note] for number, note in enumerate(sheet.columns[-1].cells) if note}
        sheet = replace(sheet, columns=sheet.columns[:-1])  # a note goes under its row
    alignment = "".join("r" if column.is_number else "l" for column in sheet.columns) or "l"
    header = " & ".join(escape(column.name) for column in sheet.columns)

    def spanning(items: list[str], font: str) -> list[str]:
        lines = textwrap.wrap(", ".join(items), WIDTH * 3 // 4, break_on_hyphens=False)
        return [rf"\multicolumn{{{len(alignment)}}}{{l}}{{{font}{escape(line)}}} \\" for line in lines]

    rows, body = sheet.rows, []
    for heading, numbers in sheet.sections:
        body += spanning(heading, r"\itshape ")
        for number in numbers:
            body += [
                " & ".join(map(escape, rows[number])) + r" \\",
                *spanning(notes.get(number, []), r"\quad "),
            ]
    top = [
        rf"\begin{{tabular}}{{{alignment}}}",
        *spanning(sheet.constants, ""),
        r"\hline",
        header + r" \\",
        r"\hline",
    ]
    lines = ["{" + size + r"\setlength{\tabcolsep}{4pt}"]
    for start in range(0, max(len(body), 1), _ROWS_ON_A_PAGE):
        lines += _within_the_line(
            [*top, *body[start : start + _ROWS_ON_A_PAGE], r"\hline", r"\end{tabular}%"]
        )
    return "\n".join([*lines, "}"])


def _matrix(matrix: Matrix) -> str:
    """It fits a page as it is. If it is on one line a row, it also nearly fits one of two columns."""
    for type_ in (_NORMAL, _SMALL):
        blocks = laid_out(matrix, Room(_PAGE, 1.15 * _COLUMN, type_.width))
        if len(blocks) == 1:
            break
    lines = ["{" + type_.size + rf"\setlength{{\tabcolsep}}{{{type_.padding}pt}}"]
    for block in blocks:
        step = max((_ROWS_ON_A_PAGE - len(block.header)) // max(map(len, block.rows)), 1)
        for start in range(0, len(block.rows), step):
            part = Block(block.header, block.rows[start : start + step])
            lines += [*_within_the_line(_tabular(part)), r"\smallskip"]
    note = textwrap.wrap(matrix.note, WIDTH // 2, break_on_hyphens=False)
    return "\n".join(
        [*lines, r"\setlength{\rightskip}{0pt plus 1fil}\noindent", *map(_escaped, note), r"\par}"]
    )


def _tabular(block: Block) -> list[str]:
    def line(cells: list[Cell]) -> str:
        return " & ".join(map(_cell, cells)) + r" \\"

    body = [
        line(cells) + ("[1.5pt]" if 0 < n == len(row) - 1 else "")
        for row in block.rows
        for n, cells in enumerate(row)
    ]
    alignment = "l" + "r" * (len(block.header[0]) - 1)
    top = [rf"\begin{{tabular}}{{{alignment}}}", r"\hline", *map(line, block.header), r"\hline"]
    return [*top, *body, r"\hline", r"\end{tabular}%"]


def _cell(cell: Cell) -> str:
    text = rf"\textbf{{{_escaped(cell.text)}}}" if cell.is_bold else _escaped(cell.text)
    mark = cell.mark and {"*": "$^*$", "†": r"$^\dagger$"}[cell.mark]
    margin = cell.margin and rf"{{\scriptsize {_escaped(cell.margin.replace(' ', ''))}}}"
    return " ".join(filter(None, [text, margin])) + (mark and rf"\rlap{{{mark}}}")


def _within_the_line(tabular: list[str]) -> list[str]:
    """In a document that has figures, and so `graphicx`, a table that is wider than its line shrinks."""
    shrink = r"\ifdefined\resizebox\ifdim\wd0>\linewidth\sbox0{\resizebox{\linewidth}{!}{\usebox0}}\fi\fi"
    return [r"\par\noindent\sbox0{%", *tabular, "}" + shrink + r"\usebox0\par"]


def _ems(text: str) -> float:
    return sum(_WIDTHS.get(c, _OTHER_WIDTH) * (len("[U+0000]") if "U+" in _character(c) else 1) for c in text)


def _escaped(text: str) -> str:
    written = "".join(map(_character, unicodedata.normalize("NFC", text)))
    written = re.sub(r"([-'])(?=\1)", r"\1{}", written)  # pairs would be ligatures
    return re.sub(r"(?<![^(,])-(?=\d)", "$-$", written)


@cache
def _character(character: str) -> str:
    """A character that pdfLaTeX has no glyph for is shown by its code point."""
    written = _OWN.get(character) or unicode_to_latex(character, unknown_char_warning=False)
    is_known = _NEEDS_NO_PACKAGE.match(character) and written.isascii()
    return written if is_known else f"{{[}}U+{ord(character):04X}]"
