"""Observations as the columns of a table."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from gtdsweep.envs.features.columns import Columns, table_of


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
        words = columns.text(name).combine_chunks().dictionary_encode()
        numbers = {word: number for number, word in enumerate(self.categories)}
        known = [numbers.get(unicodedata.normalize("NFC", word)) for word in words.dictionary.to_pylist()]
        return np.array([*known, None], dtype=float)[words.indices.fill_null(-1).to_numpy(), None]

    def check(self, columns: Columns, name: str, values: np.ndarray, rows: np.ndarray | None = None) -> None:
        wanted = f"an array of {self.size} finite numbers" if self.size else ""
        if self.categories is not None:
            more = ", …" if len(self.categories) > 20 else ""
            wanted = f"one of the log's categories: {', '.join(self.categories[:20])}{more}"
        columns.check(name, values, rows, wanted)


def read_fields(table: Any, fields: Sequence[Field], first_row: int = 0) -> np.ndarray:
    """Return rows × numbers from an Arrow table or a DataFrame, which `first_row` rows came before."""
    columns, parts = Columns(table if isinstance(table, pa.Table) else table_of(table), first_row), []
    columns.settle_commas(field.name for field in fields)
    for field in fields:
        parts.append(field.read(columns, field.name))
        field.check(columns, field.name, parts[-1])
    return np.hstack(parts)
