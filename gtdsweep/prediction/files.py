"""Adding values to a file of observations, a batch at a time."""

import gzip
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from itertools import chain
from pathlib import Path
from typing import BinaryIO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from gtdsweep.core.exceptions import InputError, blame_place
from gtdsweep.core.outputs import checked_output, exporting
from gtdsweep.core.paths import expanded
from gtdsweep.envs.features.columns import flattened
from gtdsweep.envs.features.fields import read_fields
from gtdsweep.envs.logged.files import read_batches
from gtdsweep.prediction.function import ValueFunction
from gtdsweep.tables.csv_json import csv_text

_TEXT = (".csv", ".tsv", ".gz")


def predict_file(fit: Callable[[], ValueFunction], source: str, output: str, column: str) -> None:
    """Fitting may be slow, so `fit` is called only once the files have been checked."""
    path, target = expanded(source), checked_output(output, (*_TEXT, ".parquet"))
    if not path.exists():
        raise InputError(f"There is no file {path}.")
    if path.resolve() in target.resolve().parents or (target.exists() and target.samefile(path)):
        raise InputError(f"{target} is the input, or a part of it. Give --output another name.")
    with blame_place(source):
        first = next(batches := _batches(path))
        if column.casefold() in (name.strip().casefold() for name in first.column_names):
            raise InputError(f"It has a column {column!r} already. Name the new one with --column.")
    tables = _with_values(fit(), chain([first], batches), column)
    with blame_place(source), exporting(target) as file:
        if target.suffix.lower() == ".parquet":
            _write_parquet(tables, file)
        else:
            _write_text(tables, file, target, is_copy=path.suffix.lower() in _TEXT)


def _batches(path: Path) -> Iterator[pa.Table]:
    """A log's reader would take a Parquet file's structs apart, and drop its null rows."""
    if path.is_dir() or path.suffix.lower() != ".parquet":
        yield from read_batches(path)
        return
    try:
        with pq.ParquetFile(path, pre_buffer=False, buffer_size=2**20) as file:
            yield file.schema_arrow.empty_table()
            yield from (pa.Table.from_batches([batch]) for batch in file.iter_batches())
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"It cannot be read as a Parquet file: {error}") from None


def _with_values(function: ValueFunction, batches: Iterable[pa.Table], column: str) -> Iterator[pa.Table]:
    done, schema = 0, None
    for batch in batches:
        if batch.schema != (schema := schema or batch.schema):
            raise InputError("Its files must all have the same columns and types. Give one file at a time.")
        observations = read_fields(flattened(batch), function.features.space.fields, first_row=done)
        yield batch.append_column(column, pa.array(function(observations)))
        done += len(batch)


def _write_parquet(tables: Iterator[pa.Table], file: BinaryIO) -> None:
    with pq.ParquetWriter(file, (first := next(tables)).schema) as writer:
        for table in chain([first], tables):
            writer.write_table(table)


def _write_text(tables: Iterator[pa.Table], file: BinaryIO, path: Path, is_copy: bool) -> None:
    """A CSV file's text is copied as it is. Other text is kept from running as a formula."""
    separator, first = "\t" if path.name.lower().endswith((".tsv", ".tsv.gz")) else ",", next(tables)
    header = pa.table([[name] for name in first.column_names], names=first.column_names)
    with ExitStack() as stack:
        stream = (
            stack.enter_context(gzip.GzipFile("", "wb", 1, file)) if path.suffix.lower() == ".gz" else file
        )
        for table in chain([header, first], tables):
            cells = [_quoted(_as_text(column, is_copy), separator) for column in table.columns]
            lines = pc.binary_join_element_wise(*cells, separator, null_handling="replace")
            stream.write("\n".join([*lines.to_pylist(), ""]).encode())


def _as_text(column: pa.ChunkedArray, is_copy: bool) -> pa.ChunkedArray:
    kind = column.type
    if is_copy or pa.types.is_primitive(kind) or pa.types.is_decimal(kind):
        return column.cast(pa.string())
    return pa.array([csv_text(each) for each in column.to_pylist()], pa.string())


def _quoted(texts: pa.ChunkedArray, separator: str) -> pa.ChunkedArray:
    """Arrow's own writer would quote all text, and a CSV file's numbers are text here."""
    quoted = pc.binary_join_element_wise('"', pc.replace_substring(texts, '"', '""'), '"', "")
    return pc.if_else(pc.match_substring_regex(texts, f'["\r\n{separator}]'), quoted, texts)
