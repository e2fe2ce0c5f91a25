"""The values in a table's columns, however they are typed or spelled, and observations as such columns."""

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gtdsweep.core.exceptions import InputError, suggest
from gtdsweep.core.values import MAX_MAGNITUDE

FAULT = b"fault"  # in a field's metadata: why its values could not be loaded
TRUE, FALSE = ("true", "yes", "t", "y"), ("false", "no", "f", "n")

_NUMBER = r"^-?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf|infinity|nan)$"
_DECIMAL_COMMA = r"(?i)^\s*[-+−]?\d+,\d+(e[-+]?\d+)?\s*$"
_DECIMAL_POINT = r"(?i)^\s*[-+−]?\d*\.\d+(e[-+]?\d+)?\s*$"  # not a date such as 31.01.2024
_THOUSANDS = r"^\s*[-+−]?[1-9]\d{0,2},\d{3}\s*$"
_NUMERIC_TYPES = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_boolean)


class Columns:
    """Names are matched in their `canonical` form. `first_row` rows came before this table."""

    def __init__(self, table: pa.Table, first_row: int = 0) -> None:
        self.table, self.count, self._first_row = table, len(table), first_row
        self.names = [canonical(name) for name in table.column_names]
        self._has_decimal_commas = False

    def __getitem__(self, name: str) -> pa.ChunkedArray:
        if fault := self.fault_of(name):
            raise InputError(f"{self.spelled(name)} {fault}")
        column = self.table.column(self._index(name))
        return column.cast(column.type.value_type) if pa.types.is_dictionary(column.type) else column

    def fault_of(self, name: str) -> str:
        return (self.table.field(self._index(name)).metadata or {}).get(FAULT, b"").decode()

    def spelled(self, name: str) -> str:
        return self.table.column_names[self._index(name)]

    def settle_commas(self, names: Iterable[str]) -> None:
        """Decide from these columns how every column's commas are read."""
        self._has_decimal_commas = has_decimal_commas([self[name] for name in names])

    def text(self, name: str) -> pa.ChunkedArray:
        """A blank is null."""
        try:
            column = self[name] if is_text(self[name]) else self[name].cast(pa.string())
        except pa.ArrowException:
            raise InputError(f"The column {self.spelled(name)} must hold one value in each row.") from None
        text = pc.utf8_trim_whitespace(column)
        return pc.if_else(pc.equal(text, ""), None, text)

    def encoded(self, name: str) -> tuple[np.ndarray, list[str]]:
        """Return each row's index among the column's distinct texts, and those. A blank is empty text."""
        found = self.text(name).fill_null("").combine_chunks().dictionary_encode()
        return found.indices.to_numpy(), found.dictionary.to_pylist()

    def numbers(self, name: str) -> np.ndarray:
        """What is not a number is NaN, until `check` finds that its row is needed."""
        return self.arrays(name, 1)[:, 0] if self.holds_arrays(name) else self._as_numbers(name, self[name])

    def holds_arrays(self, name: str) -> bool:
        if not is_text(column := self[name]):
            return _is_list(column.type)
        return bool(pc.any(pc.match_substring_regex(column[:1000], r"^\s*(\[|\(.*,.*\))")).as_py())

    def arrays(self, name: str, size: int | None = None) -> np.ndarray:
        """Return rows × numbers. A row of another size than `size`, or than the usual one, is NaN."""
        column, owners = self[name], np.arange(self.count)
        if is_text(column):
            bare = pc.utf8_trim_whitespace(pc.replace_substring_regex(column, r"[\[\](),]", " "))
            column = pc.utf8_split_whitespace(bare)
        while _is_list(column.type):
            owners = np.repeat(owners, pc.list_value_length(column).fill_null(0).to_numpy())
            column = pc.list_flatten(column)
        sizes = np.bincount(owners, minlength=self.count)
        size = size or int(np.bincount(sizes[sizes > 0], minlength=2)[1:].argmax()) + 1
        values, fits = self._as_numbers(name, column), sizes == size
        if fits.all():
            return values.reshape(-1, size)
        rows = np.full((self.count, size), np.nan)
        rows[fits] = values[fits[owners]].reshape(-1, size)
        return rows

    def check(self, name: str, values: np.ndarray, rows: np.ndarray | None = None, wanted: str = "") -> None:
        """Refuse values that are not all finite. `rows` says where each is from."""
        if (fine := (np.abs(values) <= MAX_MAGNITUDE).all(axis=tuple(range(1, values.ndim)))).all():
            return
        at = int(fine.argmin())
        row = at if rows is None else int(rows[at])
        cell = self[name][row].as_py()
        if cell is None or not str(cell).strip():
            raise self.fault(name, row, "is blank. Fill it in, or remove the row")
        if values[at].size == 1 and not np.isnan(values[at]):
            raise self.fault(name, row, f"is {cell}, but it must be finite and within ±{MAX_MAGNITUDE:g}")
        advice = ""
        if isinstance(cell, str) and not wanted and "," in cell:
            advice = ". Write decimals with a point, and no thousands separators"
        elif isinstance(cell, str) and not wanted and re.match(r"\s*\d", cell):
            advice = ". Remove any unit, or if these are categories, start each with a letter"
        raise self.fault(name, row, f"is {cell!r:.60}, which is not {wanted or 'a number'}{advice}")

    def fault(self, name: str, row: int, fault: str) -> InputError:
        place = f"row {self._first_row + row + 1} (not counting the header or blank rows)"
        return InputError(f"The column {self.spelled(name)}, in {place}, {fault}.")

    def _as_numbers(self, name: str, column: pa.ChunkedArray) -> np.ndarray:
        if is_text(column):
            column = self._parsed(column)
        elif not any(test(column.type) for test in (*_NUMERIC_TYPES, pa.types.is_null)):
            raise InputError(f"The column {self.spelled(name)} must hold numbers, not {column.type}.")
        return column.cast(pa.float64(), safe=False).to_numpy()

    def _parsed(self, text: pa.ChunkedArray) -> pa.ChunkedArray:
        for kind in (pa.float64(), pa.bool_()):
            with suppress(pa.ArrowInvalid):
                text[:100].cast(kind)  # a cast goes on to the end after a failure, and slowly
                return text.cast(kind)
        tidy = pc.utf8_lower(pc.utf8_trim_whitespace(text))
        tidy = pc.utf8_ltrim(pc.replace_substring(tidy, "−", "-"), "+")
        for words, digit in ((TRUE, "1"), (FALSE, "0")):
            tidy = pc.if_else(pc.is_in(tidy, pa.array(words, tidy.type)), pa.scalar(digit, tidy.type), tidy)
        tidy = pc.replace_substring(tidy, ",", ".") if self._has_decimal_commas else tidy
        return pc.if_else(pc.match_substring_regex(tidy, _NUMBER), tidy, None)

    def _index(self, name: str) -> int:
        if (count := self.names.count(key := canonical(name))) > 1:
            raise InputError(f"It has {count} columns named {name}. Keep one.")
        if not count:
            advice = suggest(name, filter(None, self.table.column_names[:30]))
            raise InputError(f"It has no column named {name}. Add that column, or rename one. {advice}")
        return self.names.index(key)


def has_decimal_commas(columns: Iterable[pa.ChunkedArray]) -> bool:
    """A comma is a decimal one if some value can mean nothing else, and no number has a point."""
    texts = list(filter(is_text, columns))

    def found(pattern: str) -> int:
        return sum(pc.sum(pc.match_substring_regex(text, pattern)).as_py() or 0 for text in texts)

    # Arrow's own search is many times slower.
    has_commas = any(b"," in bytes(part.buffers()[2] or b"") for text in texts for part in text.chunks)
    return has_commas and found(_DECIMAL_COMMA) > found(_THOUSANDS) and not found(_DECIMAL_POINT)


def table_of(frame: Any) -> pa.Table:
    """A named index is a column."""
    frame = frame.reset_index([name for name in frame.index.names if name is not None and name not in frame])
    arrays = [_array(column) for _, column in frame.items()]
    return flattened(pa.table(arrays, names=list(map(str, frame.columns))))


def _array(column: Any) -> pa.Array:
    """Python objects that have no one type are read as text."""
    if column.dtype == object:
        first = next(iter(column.dropna()[:1]), None)
        try:
            if isinstance(first, np.ndarray):
                return pa.array([np.ravel(each).astype(float) for each in column])
            if isinstance(first, list | tuple | dict):
                return pa.array(column, from_pandas=True)
        except (ValueError, TypeError, OverflowError, pa.ArrowException):
            pass
    is_plain = column.dtype.kind not in "Oc"
    return pa.array(
        column if is_plain else column.map(str, na_action="ignore").astype("string"), from_pandas=True
    )


def flattened(table: pa.Table) -> pa.Table:
    """The parts of a struct become columns, as in `obs.x`."""
    for index, column in enumerate(table.columns):
        if isinstance(column.type, pa.BaseExtensionType):  # such as a tensor
            stored = pa.chunked_array([each.storage for each in column.chunks], column.type.storage_type)
            table = table.set_column(index, table.column_names[index], stored)
    if any(pa.types.is_struct(column.type) for column in table.columns):
        return flattened(table.flatten())
    return table


def canonical(name: str) -> str:
    """Letter case does not count, nor do spaces, hyphens, dots or slashes in place of underscores."""
    name = unicodedata.normalize("NFKC", name).lower().strip()
    return name if "[" in name else "_".join(re.sub(r"[-./]", " ", name).split())


def natural(text: str) -> tuple[list[int | str], str]:
    """A key for sorting that puts s2 before s10."""
    parts = re.split(r"([0-9]{1,50})", text.casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], text


def is_text(column: pa.ChunkedArray) -> bool:
    return pa.types.is_string(column.type) or pa.types.is_large_string(column.type)


def _is_list(kind: pa.DataType) -> bool:
    return pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind)


@dataclass(frozen=True)
class Field:
    """A column that holds a number, an array of `size` numbers, or one of `categories`, read as its index."""

    name: str
    size: int | None = None
    categories: tuple[str, ...] | None = None

    def read(self, columns: Columns, name: str) -> np.ndarray:
        """Return rows × numbers from the column `name`, with NaN for what does not fit."""
        if self.categories is None:
            return columns.arrays(name, self.size) if self.size else columns.numbers(name)[:, None]
        (codes, words), numbers = columns.encoded(name), {word: at for at, word in enumerate(self.categories)}
        return np.array([numbers.get(unicodedata.normalize("NFC", word)) for word in words], float)[
            codes, None
        ]

    def check(self, columns: Columns, name: str, values: np.ndarray, rows: np.ndarray | None = None) -> None:
        wanted = f"an array of {self.size} finite numbers" if self.size else ""
        if self.categories is not None:
            more = ", …" if len(self.categories) > 20 else ""
            wanted = f"one of the log's categories: {', '.join(self.categories[:20])}{more}"
        columns.check(name, values, rows, wanted)


def read_fields(table: Any, fields: Sequence[Field], first_row: int = 0) -> np.ndarray:
    """Return rows × numbers from a table, which `first_row` rows came before."""
    columns, parts = Columns(_as_arrow(table), first_row), []
    columns.settle_commas(field.name for field in fields)
    for field in fields:
        parts.append(field.read(columns, field.name))
        field.check(columns, field.name, parts[-1])
    return np.hstack(parts)


def _as_arrow(table: Any) -> pa.Table:
    """It may be a DataFrame, a mapping of columns, a mapping for each row, or anything that Arrow takes."""
    import pandas as pd

    try:
        if isinstance(table, Mapping):
            table = pd.DataFrame(
                {name: list(each) if np.ndim(each) else [each] for name, each in table.items()}
            )
        elif isinstance(table, Sequence):
            table = pd.DataFrame(table)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"The observations are no table: {error}. Give a list with a mapping for each."
        ) from None
    return table_of(table) if isinstance(table, pd.DataFrame) else flattened(pa.table(table))
