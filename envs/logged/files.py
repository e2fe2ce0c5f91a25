"""A file, a folder of Parquet files or a DataFrame as an Arrow table, with no blank rows."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from gtdsweep.core.exceptions import InputError
from gtdsweep.envs.features.columns import flattened, natural, table_of
from gtdsweep.envs.logged.arrays import hdf5_batches, npz_batches, read_minari
from gtdsweep.envs.logged.text import text_batches, without_blank_rows

HDF5_SUFFIXES = (".hdf5", ".h5")

_BATCH_ROWS = 100_000
_BUFFER_BYTES = 2**20  # or a row group is read whole


def read_file(path: Path) -> pa.Table:
    """A folder's rows gain the column `file`, since each file may be an episode."""
    batches = _folder_batches(path, _tidied, "file") if path.is_dir() else map(_tidied, read_batches(path))
    tables = list(batches)
    if all(each.schema == tables[0].schema for each in tables):
        return pa.concat_tables(tables)
    try:
        return pa.concat_tables(tables, promote_options="permissive")
    except pa.ArrowException as error:
        raise InputError(f"Its files must agree on the type of each column. {error}") from None


def read_batches(path: Path) -> Iterator[pa.Table]:
    """Yield at least one table, with any structs and blank rows. The values of a CSV file stay text."""
    if path.is_dir():
        return _folder_batches(path, lambda table: table)
    return _READERS.get(path.suffix.lower(), text_batches)(path)


def holds_text(path: Path) -> bool:
    return not path.is_dir() and path.suffix.lower() not in _READERS


def read_data_set(id_: str, folder: Path) -> pa.Table:
    """An export names its own copy of a Minari data set in place of the id."""
    return read_file(folder / id_) if id_.endswith(".parquet") else read_minari(id_)


def read_frame(frame: Any) -> pa.Table:
    return without_blank_rows(table_of(frame))


def _tidied(table: pa.Table) -> pa.Table:
    return without_blank_rows(flattened(table))


def _folder_batches(
    folder: Path, tidy: Callable[[pa.Table], pa.Table], label: str | None = None
) -> Iterator[pa.Table]:
    """Folders within it that are named as in `episode=3` give a column."""
    inside = (each.relative_to(folder) for each in folder.rglob("*") if each.suffix.lower() == ".parquet")
    shown = [str(each) for each in inside if not any(part.startswith((".", "_")) for part in each.parts)]
    stored = tuple(f"{each.parent.relative_to(folder)}/" for each in folder.glob("*/sweeps/*/sweep.json"))
    shown = [each for each in shown if not each.startswith(stored)]  # results may be kept beside the log
    if not (files := [each for each in sorted(shown, key=natural) if not (folder / each).is_dir()]):
        raise InputError("It is a folder with no .parquet files. Name one file, or a folder of those.")
    for file in files:
        keys = dict(unquote(part).split("=", 1) for part in Path(file).parent.parts if "=" in part)
        for table in map(tidy, _parquet_batches(folder / file)):
            for key, value in (keys | ({label: file} if label else {})).items():
                if key not in table.column_names:
                    codes = np.zeros(len(table), np.int32)
                    table = table.append_column(key, pa.DictionaryArray.from_arrays(codes, [value]))
            yield table


def _parquet_batches(path: Path) -> Iterator[pa.Table]:
    try:
        with pq.ParquetFile(path, pre_buffer=False, buffer_size=_BUFFER_BYTES) as file:
            if not file.metadata.num_rows:
                yield file.read()
            for batch in file.iter_batches(_BATCH_ROWS):
                yield pa.Table.from_batches([batch])
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{path.name} cannot be read as a Parquet file: {error}") from None


_READERS = {".parquet": _parquet_batches, ".npz": npz_batches} | dict.fromkeys(HDF5_SUFFIXES, hdf5_batches)
