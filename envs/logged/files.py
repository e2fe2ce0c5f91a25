"""A log's file or DataFrame as an Arrow table, with a header and no blank rows."""

import glob
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gtdsweep.core.exceptions import InputError

_ROWS_ABOVE_HEADER = 20


def read_file(path: Path) -> pa.Table:
    return _without_blank_rows(_read_parquet(path) if path.suffix.lower() == ".parquet" else _read_csv(path))


def read_frame(frame: Any) -> pa.Table:
    """A column of Python objects may hold anything, so it is read as text. A named index is a column."""
    frame = frame.reset_index([name for name in frame.index.names if name is not None and name not in frame])
    columns = [
        column.astype("string") if column.dtype.kind in "Oc" else column for _, column in frame.items()
    ]
    arrays = [pa.array(column, from_pandas=True) for column in columns]
    return _without_blank_rows(pa.table(arrays, names=list(map(str, frame.columns))))


def _read_parquet(path: Path) -> pa.Table:
    import pyarrow.parquet as pq

    try:
        return pq.ParquetFile(path).read()
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"It cannot be read as a Parquet file: {error}") from None


def _read_csv(path: Path) -> pa.Table:
    """Every value stays text, so that a fault in one can be reported with its column and its row."""
    import duckdb

    options = {"header": False, "all_varchar": True, "null_padding": True, "comment": "", "parallel": False}
    try:
        with duckdb.connect() as connection:
            table = connection.read_csv(glob.escape(str(path)), **options).to_arrow_table()  # type: ignore[arg-type]
    except duckdb.Error as error:
        cause = " ".join(str(error).split("\n\n")[0].split("Possible")[0].split())
        raise InputError(f"It cannot be read as a CSV file in UTF-8. {cause}") from None
    rows = [[(cell or "").strip() for cell in row.values()] for row in table[:_ROWS_ABOVE_HEADER].to_pylist()]
    header = next((i for i, row in enumerate(rows) if "reward" in map(str.lower, row)), 0)
    return table[header + 1 :].rename_columns(rows[header]) if rows else table


def is_text(column: pa.ChunkedArray) -> bool:
    return pa.types.is_string(column.type) or pa.types.is_large_string(column.type)


def is_blank(column: pa.ChunkedArray) -> np.ndarray:
    if is_text(column):
        return pc.equal(pc.utf8_trim_whitespace(column), "").fill_null(True).to_numpy()
    return pc.is_null(column).to_numpy()


def _without_blank_rows(table: pa.Table) -> pa.Table:
    blank = np.ones(len(table), dtype=bool)
    for column in table.columns:
        if not (blank := blank & is_blank(column)).any():
            return table
    return table.filter(~blank)
