"""A file, a folder of Parquet files, a Minari data set or a DataFrame as an Arrow table."""

import csv
import gzip
import math
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from importlib import import_module
from itertools import islice
from pathlib import Path
from statistics import mode
from typing import IO, Any
from urllib.parse import unquote
from zipfile import BadZipFile

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from gtdsweep.core.exceptions import InputError
from gtdsweep.core.values import as_number
from gtdsweep.envs.features.columns import FAULT, flattened, is_text, natural, table_of

HDF5_SUFFIXES = (".hdf5", ".h5")

_BATCH_ROWS = 100_000
_BUFFER_BYTES = 2**20  # or a row group is read whole
_HEAD_LINES = 50
_MARK = "\ufeff"
_TEXT_VALUES, _FEWEST_ROWS = 60_000, 1000  # larger batches leave the cache, and take twice as long
_TOO_MANY = (
    "has more values than the header has names. If a comma has split a number such as 1,500, remove the "
    "comma. Otherwise give that column a name."
)
_ARRAY_VALUES = 2_000_000  # in a batch
_OBJECTS = "holds Python objects, which are never loaded. Save an array of numbers or of text."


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
    return _READERS.get(path.suffix.lower(), _text_batches)(path)


def holds_text(path: Path) -> bool:
    return not path.is_dir() and path.suffix.lower() not in _READERS


def read_log(log: Any, folder: Path) -> pa.Table:
    """It is a path, a DataFrame or a Minari id, in place of which an export names its own copy."""
    if isinstance(log, str):
        return read_file(folder / log) if log.endswith(".parquet") else _read_minari(log)
    return read_file(log) if isinstance(log, Path) else _tidied(table_of(log))


def _tidied(table: pa.Table) -> pa.Table:
    """Flatten its structs, and drop its blank rows."""
    blank = blank_rows(table := flattened(table))
    return table.filter(~blank) if blank.any() else table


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


def _text_batches(path: Path) -> Iterator[pa.Table]:
    """Every value stays text, so that a fault can be named by its column and row.

    pandas pads short rows and takes any mixture of line ends, which Arrow and DuckDB do not both do.
    """
    try:
        with _opened(path, "utf-8-sig") as file:
            delimiter, above, header = _header(list(islice(file, _HEAD_LINES)))
            file.seek(0)
            list(islice(file, above))
            names = [name.strip() for name in header]
            while names and not names[-1]:
                names.pop()
            batches = pd.read_csv(
                file, sep=delimiter, names=range(len(header) + 2), index_col=False, dtype=object,
                na_filter=False, skipinitialspace=delimiter == " " or any(n[:1] == " " for n in header[1:]),
                chunksize=max(_TEXT_VALUES // (len(header) + 2), _FEWEST_ROWS), low_memory=False,
                skip_blank_lines=len(names) > 1,  # under one name, an empty line is a blank value
            )  # fmt: skip
            count = 0
            for batch in batches:
                texts = [pa.array(values.to_numpy(), pa.string()) for _, values in batch.items()]
                table = pa.table(texts, names=[*names, *[""] * (len(texts) - len(names))])
                for spare in table.columns[len(names) :]:
                    if not (fits := _is_blank(spare)).all():
                        raise InputError(f"Row {count + fits.argmin() + 1} {_TOO_MANY}")
                count += len(table)
                yield table.select(range(len(names)))
    except (UnicodeError, csv.Error, pd.errors.ParserError, OSError, EOFError) as error:
        if "Expected" in str(error):
            raise InputError(f"A row {_TOO_MANY} ({str(error).partition('error: ')[2].strip()})") from None
        cause = "A quotation mark is never closed." if "EOF inside" in str(error) else str(error)
        raise InputError(f"It cannot be read as a CSV file in UTF-8. {cause}") from None


def dialect_of(path: Path) -> tuple[str, str]:
    """Return the byte-order mark, if any, and the delimiter of a file of text."""
    with _opened(path, "utf-8") as file:
        lines = list(islice(file, _HEAD_LINES))
    return _MARK if "".join(lines).startswith(_MARK) else "", _header(lines)[0]


def _opened(path: Path, encoding: str) -> IO[str]:
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    return opener(path, "rt", encoding=encoding, newline="")


def _header(lines: list[str]) -> tuple[str, int, list[str]]:
    """Return the delimiter, the number of lines before the values, and the header.

    That is the first row if every row fits under it, and otherwise the first with the most words.
    """

    def share(delimiter: str) -> int:
        return sum(delimiter in line.strip(" ") for line in lines)

    def words(row: list[str]) -> int:
        return sum(any(map(str.isalpha, cell)) and as_number(cell) is None for cell in row)

    def split_by(delimiter: str) -> tuple[tuple[bool, int], tuple[str, int, list[str]]]:
        # numpy.savetxt starts its header with "# ".
        rows = csv.reader((line.removeprefix("# ") for line in lines), delimiter=delimiter)
        found = [(delimiter, rows.line_num, row) for row in rows if row] or [(delimiter, 0, [])]
        first, widths = found[0][2], {len(row) for *_, row in found[: _HEAD_LINES // 2]}
        fits = (
            len(first) > 1 and widths == {len(first)} and words(first) > 0 and all(map(str.strip, first[1:]))
        )
        best = found[0] if fits else max(found, key=lambda each: words(each[2]))
        return (fits, share(delimiter) * words(best[2])), best

    delimiters = [each for each in "\t;|," if share(each)]
    delimiters = delimiters or [" " if lines and lines[0].startswith("# ") else ","]
    return max(map(split_by, delimiters), key=lambda each: each[0])[1]


def _is_blank(column: pa.ChunkedArray) -> np.ndarray:
    if is_text(column):
        return pc.equal(pc.utf8_trim_whitespace(column), "").fill_null(True).to_numpy()
    return pc.is_null(column).to_numpy()


def blank_rows(table: pa.Table) -> np.ndarray:
    blank = np.ones(len(table), dtype=bool)
    for column in table.columns:
        if not (blank := blank & _is_blank(column)).any():
            break
    return blank


def _npz_batches(path: Path) -> Iterator[pa.Table]:
    """NumPy loads each array whole, and refuses one of Python objects."""
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file) as archive:
            arrays: dict[str, Any] = dict.fromkeys(archive)
            for name in archive:
                with suppress(ValueError):
                    arrays[name] = np.asarray(archive[name])
    except (BadZipFile, OSError, EOFError, zlib.error) as error:
        raise InputError(f"It cannot be read as an .npz file ({error}). Save it with numpy.savez.") from None
    return _array_batches(arrays)


def _hdf5_batches(path: Path) -> Iterator[pa.Table]:
    h5py = extra("h5py", "hdf5")
    try:
        with h5py.File(path, "r") as file:
            names: list[str] = []
            file.visit(names.append)
            # D4RL keeps the weights of its policy under metadata/.
            found = {name: file[name] for name in names if not name.startswith("metadata/")}
            yield from _array_batches(
                {name: each for name, each in found.items() if isinstance(each, h5py.Dataset)}
            )
    except OSError as error:
        raise InputError(f"It cannot be read as an HDF5 file: {error}") from None


def _read_minari(id_: str) -> pa.Table:
    """Nothing is downloaded."""
    minari, episodes = extra("minari", "minari"), []
    try:
        for episode in minari.load_dataset(id_).iterate_episodes():
            count, seen = len(episode), dict(_leaves("observations", episode.observations))
            arrays = {name: each[:-1] for name, each in seen.items()}
            arrays |= {f"next_{name}": each[1:] for name, each in seen.items()}
            for key in ("actions", "rewards", "terminations", "truncations", "infos"):
                # The infos start with that of the reset.
                arrays |= {name: each[-count:] for name, each in _leaves(key, getattr(episode, key))}
            episodes.append(arrays | {"episode": np.full(count, episode.id)})
    except FileNotFoundError:
        raise InputError(f"Minari has no data set {id_} here. Get it with `minari download {id_}`.") from None
    except (ImportError, OSError, ValueError, KeyError) as error:
        raise InputError(f"Minari cannot read {id_}: {error}") from None
    names = dict.fromkeys(name for episode in episodes for name in episode)
    joined = {name: np.concatenate([each[name] for each in episodes if name in each]) for name in names}
    return pa.concat_tables(_array_batches(joined))


def extra(package: str, name: str) -> Any:
    try:
        return import_module(package)
    except ImportError:
        raise InputError(f"Reading it needs {package}. Run: pip install 'gtdsweep[{name}]'") from None


def _leaves(name: str, value: Any) -> Iterator[tuple[str, np.ndarray]]:
    if isinstance(value, dict | tuple):
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _leaves(f"{name}/{key}", inner)
    elif value is not None:
        yield name, np.atleast_1d(value)


def _array_batches(arrays: Mapping[str, Any]) -> Iterator[pa.Table]:
    """A single value is repeated. An array that cannot be a column is refused only if it is needed."""
    shapes = [each.shape for each in arrays.values() if each is not None and each.shape]
    count = mode([shape[0] for shape in shapes] or [0])
    size = _ARRAY_VALUES // max(1, sum(math.prod(shape[1:]) for shape in shapes)) + 1
    for start in range(0, max(count, 1), size):
        rows, fields, columns = min(size, count - start), [], []
        for name, array in arrays.items():
            fault = ""
            if array is None or (array.dtype.kind not in "biufSUM" and not array.dtype.metadata):
                fault = _OBJECTS
            elif array.shape and len(array) != count:
                fault = f"has {len(array):,} rows, and the other arrays have {count:,}. Give each step one."
            if fault:
                columns.append(pa.nulls(rows))
            else:
                columns.append(
                    _column(array[start : start + rows] if array.shape else np.full(rows, array[()]))
                )
            fields.append(pa.field(name, columns[-1].type, metadata={FAULT: fault} if fault else None))
        yield pa.table(columns, schema=pa.schema(fields))


def _column(values: np.ndarray) -> pa.Array:
    flat = values.ravel()
    if flat.dtype.kind in "SO":
        column = pa.array(
            [each.decode(errors="replace") if isinstance(each, bytes) else str(each) for each in flat]
        )
    else:
        column = pa.array(flat.astype(flat.dtype.newbyteorder("="), copy=False))
    size = math.prod(values.shape[1:])
    if values.ndim == 1:
        return column
    return pa.FixedSizeListArray.from_arrays(column, size) if size else pa.nulls(len(values))


_READERS = {".parquet": _parquet_batches, ".npz": _npz_batches} | dict.fromkeys(HDF5_SUFFIXES, _hdf5_batches)
