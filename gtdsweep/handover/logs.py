"""A copy of a log with only the columns that a sweep uses."""

from collections.abc import Iterable
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import csv

from gtdsweep.envs.logged.columns import used_columns
from gtdsweep.envs.logged.files import read_file


def copy_used_columns(original: Path, copy: Path, patterns: Iterable[str]) -> tuple[list[str], list[str]]:
    """Return the names of the columns kept, and of the rest. No title or metadata is copied."""
    table = read_file(original)
    used = sorted({index for pattern in patterns for index in used_columns(table, pattern)})
    kept = pa.table([_plain(table.column(index)) for index in used], [table.column_names[i] for i in used])
    if copy.suffix.lower() == ".parquet":
        pq.write_table(kept, copy)
    else:
        try:
            _write_text(kept, copy, "none")
        except pa.ArrowInvalid:  # some value has a comma or a quotation mark
            _write_text(kept, copy, "all_valid")
    return kept.column_names, [name for i, name in enumerate(table.column_names) if name and i not in used]


def _plain(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """A dictionary may hold values that no row has."""
    return column.cast(column.type.value_type) if pa.types.is_dictionary(column.type) else column


def _write_text(table: pa.Table, path: Path, quoting: str) -> None:
    options = csv.WriteOptions(
        delimiter="\t" if path.suffix.lower() == ".tsv" else ",", quoting_style=quoting
    )
    with pa.output_stream(path, compression="gzip" if path.suffix.lower() == ".gz" else None) as file:
        csv.write_csv(table, file, options)
