"""Tables in HTML, for the report and for notebooks. All their text is escaped."""

from collections.abc import Iterable
from html import escape

import pandas as pd

from gtdsweep.tables.matrix import Cell, Matrix, as_matrix
from gtdsweep.tables.sheet import Sheet, make_sheet

# Alignment is inline, since a notebook has none of the report's styles.
_NUMBER, _TEXT = "text-align: right; white-space: nowrap", "text-align: left"


def to_html(frame: pd.DataFrame | pd.Series, with_legend: bool = False) -> str:
    matrix = as_matrix(frame)
    return _matrix(matrix) if matrix else _sheet(make_sheet(frame).fitted(), with_legend)


def _matrix(matrix: Matrix) -> str:
    def cell(each: Cell) -> str:
        text = f"<strong>{escape(each.text)}</strong>" if each.is_bold else escape(each.text)
        margin = each.margin and f" <small>{escape(each.margin)}</small>"
        return f"<td>{text}{each.mark and f'<sup>{each.mark}</sup>'}{margin}</td>"

    header = "".join(f'<th scope="col">{escape(name)}</th>' for name in matrix.header)
    lines = [
        '<div style="overflow-x: auto"><table class="matrix">',
        f"<thead><tr>{header}</tr></thead><tbody>",
    ]
    for label, *cells in matrix.rows:
        lines.append(f'<tr><th scope="row">{escape(label.text)}</th>{"".join(map(cell, cells))}</tr>')
    return "\n".join([*lines, "</tbody></table></div>", f'<p class="constants">{escape(matrix.note)}</p>'])


def _sheet(sheet: Sheet, with_legend: bool) -> str:
    lines = [f'<p class="constants">{escape(", ".join(sheet.constants))}</p>'] if sheet.constants else []
    header = _row(sheet, (column.name for column in sheet.columns), "th", ' scope="col"')
    lines += ['<div style="overflow-x: auto"><table>', f"<thead>{header}</thead>"]
    rows = sheet.rows
    for heading, numbers in sheet.sections:
        spanning = f'<tr><th scope="rowgroup" colspan="{len(sheet.columns)}" style="{_TEXT}">'
        lines.append(f"<tbody>{spanning}{escape(', '.join(heading))}</th></tr>" if heading else "<tbody>")
        lines += [*(_row(sheet, rows[number], "td") for number in numbers if rows), "</tbody>"]
    lines.append("</table></div>")
    if with_legend and sheet.legend:
        terms = (f"<dt>{escape(name)}</dt><dd>{escape(text)}</dd>" for name, text in sheet.legend.items())
        lines += ['<dl class="legend">', *terms, "</dl>"]
    return "\n".join(lines)


def for_notebook(*parts: str | pd.DataFrame) -> str:
    """Return paragraphs and tables as a cell's output. The classes stop MathJax from reading `$` as TeX."""
    body = (f"<p>{escape(part)}</p>" if isinstance(part, str) else to_html(part) for part in parts)
    return "\n".join(['<div class="tex2jax_ignore mathjax_ignore">', *body, "</div>"])


def _row(sheet: Sheet, texts: Iterable[str], tag: str, attributes: str = "") -> str:
    cells = (
        f'<{tag}{attributes} style="{_NUMBER if column.is_number else _TEXT}">{escape(text)}</{tag}>'
        for column, text in zip(sheet.columns, texts, strict=True)
    )
    return f"<tr>{''.join(cells)}</tr>"
