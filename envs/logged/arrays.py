"""Named arrays as a table: those of an .npz or HDF5 file, or of a Minari data set."""

import math
import zlib
from collections.abc import Iterator, Mapping
from importlib import import_module
from pathlib import Path
from statistics import mode
from typing import Any
from zipfile import BadZipFile

import numpy as np
import pyarrow as pa

from gtdsweep.core.exceptions import InputError
from gtdsweep.envs.features.columns import FAULT

_BATCH_VALUES = 2_000_000
_OBJECTS = "holds Python objects, which are never loaded. Save an array of numbers or of text."


def npz_batches(path: Path) -> Iterator[pa.Table]:
    """NumPy loads each array whole."""

    def loaded(name: str) -> np.ndarray | None:
        try:
            return np.asarray(archive[name])
        except ValueError:
            return None

    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file) as archive:
            arrays = {name: loaded(name) for name in archive}
    except (BadZipFile, OSError, EOFError, zlib.error) as error:
        raise InputError(f"It cannot be read as an .npz file ({error}). Save it with numpy.savez.") from None
    return _batches(arrays)


def hdf5_batches(path: Path) -> Iterator[pa.Table]:
    h5py = extra("h5py", "hdf5")
    try:
        with h5py.File(path, "r") as file:
            names: list[str] = []
            file.visit(names.append)
            # D4RL keeps the weights of its policy under metadata/.
            found = {name: file[name] for name in names if not name.startswith("metadata/")}
            yield from _batches(
                {name: each for name, each in found.items() if isinstance(each, h5py.Dataset)}
            )
    except OSError as error:
        raise InputError(f"It cannot be read as an HDF5 file: {error}") from None


def read_minari(id_: str) -> pa.Table:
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
    return pa.concat_tables(_batches(joined))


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


def _batches(arrays: Mapping[str, Any]) -> Iterator[pa.Table]:
    """A single value is repeated. An array that cannot be a column is refused only if it is needed."""
    shapes = [each.shape for each in arrays.values() if each is not None and each.shape]
    count = mode([shape[0] for shape in shapes] or [0])
    size = _BATCH_VALUES // max(1, sum(math.prod(shape[1:]) for shape in shapes)) + 1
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
