"""Observations as the columns of a table."""

import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from gtdsweep.core.exceptions import InputError
from gtdsweep.envs.features.columns import Columns, flattened, table_of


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
