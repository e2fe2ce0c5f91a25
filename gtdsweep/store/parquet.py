"""The store's Parquet files, as NumPy columns."""

import json
import uuid
from collections.abc import Collection, Mapping
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from gtdsweep.core.columns import Rows
from gtdsweep.core.files.atomic import write_atomically
from gtdsweep.core.scores import OLD_AREA, Score, is_area, metric_of
from gtdsweep.store.recent import Recent
from gtdsweep.version import FORMAT

Defaults = Mapping[str, float | None]  # for each of a learner's parameters; None if it is required

_FORMAT, _DEFAULTS = b"gtdsweep.format", b"gtdsweep.defaults"
_recent = Recent()


class DamagedFile(Exception):
    pass


class ForeignFile(Exception):
    """The file is sound, but it is not one of the store's own."""


def write_rows(folder: Path, rows: Rows, defaults: Defaults, store_format: int = FORMAT) -> None:
    """Add a file. A column with a second axis is stored as lists."""
    columns = {
        name: values
        if values.ndim == 1
        else pa.FixedSizeListArray.from_arrays(values.ravel(), values.shape[1])
        for name, values in rows.items()
    }
    table = pa.table(columns, metadata={_FORMAT: str(store_format), _DEFAULTS: json.dumps(defaults)})
    repetitive = [*defaults, "seed", "diverged_at"]
    buffer = pa.BufferOutputStream()
    pq.write_table(table, buffer, compression="zstd", use_dictionary=repetitive, write_page_checksum=True)
    write_atomically(folder / f"{uuid.uuid4().hex}.parquet", buffer.getvalue().to_pybytes())


def read_rows(path: Path, wanted: Collection[str], defaults: Defaults) -> Rows:
    """Return those of the wanted columns that a file has, and a column for each parameter in `defaults`.

    The learner may have had other parameters when the file was written. One that it has gained since is at
    its default in every row. Of one that it lacks here, only the rows at its default are returned.
    The areas of a file of format 2 are another score, and come under that one's name.
    """
    if not path.is_file():
        raise ForeignFile
    contents = path.read_bytes()
    asked = frozenset(wanted), tuple(defaults.items())
    return _recent.rows(contents, asked, partial(_decoded, contents, wanted, defaults))


def _decoded(contents: bytes, wanted: Collection[str], defaults: Defaults) -> Rows:
    try:
        file = pq.ParquetFile(pa.BufferReader(contents), page_checksum_verification=True)
        schema = file.schema_arrow
        if _FORMAT not in (schema.metadata or {}):
            raise ForeignFile
        has_old_areas = int(schema.metadata[_FORMAT]) < 3
        written_with = json.loads(schema.metadata.get(_DEFAULTS, "{}"))
        names = {*wanted, *defaults, *written_with}
        table = file.read([name for name in schema.names if name in names], use_threads=False)
        rows = {name: _as_numpy(table[name].combine_chunks()) for name in table.column_names}
    except (pa.ArrowException, OSError, ValueError) as error:
        raise DamagedFile from error
    if not {"seed", "diverged_at", *written_with} <= rows.keys():
        raise DamagedFile
    for name in [*filter(is_area, rows.keys() - written_with.keys())] if has_old_areas else ():
        rows[Score(metric_of(name), OLD_AREA).column] = rows.pop(name)
    for name in written_with.keys() - defaults.keys():
        at_default = rows[name] == written_with[name]
        rows = {name: column[at_default] for name, column in rows.items()}
    gained = {
        name: np.nan if value is None else value for name, value in defaults.items() if name not in rows
    }
    return rows | {name: np.full(len(rows["seed"]), value) for name, value in gained.items()}


def _as_numpy(column: pa.Array) -> np.ndarray:
    if pa.types.is_fixed_size_list(column.type):
        return column.flatten().to_numpy().reshape(len(column), -1)
    return column.to_numpy()
