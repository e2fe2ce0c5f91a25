"""Every table of the product, as text or as a file."""

from collections.abc import Callable
from functools import partial
from os import PathLike

import pandas as pd
import pyarrow as pa

from gtdsweep.core.files.paths import checked_output, exporting
from gtdsweep.tables.csv_json import csv_lines, to_json
from gtdsweep.tables.latex import to_latex
from gtdsweep.tables.markdown import to_markdown
from gtdsweep.tables.terminal import to_terminal

SUFFIXES = {".csv": "csv", ".json": "json", ".md": "markdown", ".tex": "latex", ".txt": "table"}
_ROWS_AT_ONCE = 100_000


def render(frame: pd.DataFrame, style: str, *, is_terminal: bool = False) -> str:
    """`csv` and `json` hold every column and digit. `table`, `markdown` and `latex` are for reading."""
    styles: dict[str, Callable[[pd.DataFrame], str]] = {
        "table": partial(to_terminal, with_bold=is_terminal),
        "csv": lambda table: csv_lines(table).removesuffix("\n"),
        "json": to_json,
        "markdown": to_markdown,
        "latex": to_latex,
    }
    return styles[style](frame)


def save_table(frame: pd.DataFrame, output: str | PathLike[str]) -> None:
    """Write a `.csv`, `.json`, `.md`, `.tex`, `.txt` or `.parquet` file, whole or not at all."""
    path = checked_output(output, [*SUFFIXES, ".parquet"])
    with exporting(path) as file:
        if style := SUFFIXES.get(path.suffix.lower()):
            file.write(f"{render(frame, style)}\n".encode())
        else:
            frame.to_parquet(file, index=False)


def write_table(table: pa.Table, path: str | PathLike[str]) -> None:
    """Write a `.parquet` or `.csv` file, whole or not at all."""
    path = checked_output(path, (".parquet", ".csv"))
    with exporting(path) as file:
        if path.suffix.lower() == ".parquet":
            import pyarrow.parquet as pq

            pq.write_table(table, file)
        else:
            for start in range(0, max(len(table), 1), _ROWS_AT_ONCE):
                rows = table.slice(start, _ROWS_AT_ONCE).to_pandas(types_mapper=pd.ArrowDtype)
                file.write(csv_lines(rows, header=start == 0).encode())
