"""CSV and JSON, which hold every column at full precision."""

import re
from decimal import Decimal
from typing import Any

import pandas as pd
import pydantic_core

from gtdsweep.tables.values import texts

_FORMULA = re.compile(r"[\t\r]|\s*[=+\-@]")
_NEGATIVE_NUMBER = re.compile(r"-\d+(\.\d+)?(e[+-]?\d+)?")


def to_csv(frame: pd.DataFrame) -> str:
    return csv_lines(frame, header=True).removesuffix("\n")


def csv_lines(frame: pd.DataFrame, header: bool) -> str:
    cells = pd.DataFrame(dict(enumerate(texts(each, csv_text) for _, each in frame.items())), dtype=object)
    names = [*map(csv_text, frame.columns)] if header else False
    # A carriage return in a cell gets quotes only if the lines end with one. Those outside quotes then go.
    parts = cells.to_csv(header=names, index=False, lineterminator="\r\n").split('"')
    return '"'.join(part if number % 2 else part.replace("\r", "") for number, part in enumerate(parts))


def csv_text(value: Any) -> str:
    match value:
        case float():
            return str(value)
        case str() if _FORMULA.match(value) and not _NEGATIVE_NUMBER.fullmatch(value):
            return f"'{value}"  # which keeps a spreadsheet from running it
        case bool() | list() | dict():
            return _json(value)
    return "" if value is None else str(value)


def to_json(frame: pd.DataFrame) -> str:
    members = [
        _members(key, column) for key, (_, column) in zip(_distinct_keys(frame), frame.items(), strict=True)
    ]
    rows = ",\n".join(f"  {{{', '.join(row)}}}" for row in zip(*members, strict=True))
    return f"[\n{rows}\n]" if rows else "[]"


def _members(key: str, column: pd.Series) -> list[str]:
    prefix = f"{_json(key)}: "
    return texts(column, lambda value: prefix + _json(value))


def _distinct_keys(frame: pd.DataFrame) -> list[str]:
    """SQL may repeat a name, and a JSON reader would keep only the last."""
    names = [str(name) for name in frame.columns]
    keys: list[str] = []
    for name in names:
        key, count = name, 0
        while key in keys or (count and key in names):
            count += 1
            key = f"{name}_{count}"
        keys.append(key)
    return keys


def _json(value: Any) -> str:
    """Pydantic would write a decimal as text, wherever it stood."""
    match value:
        case Decimal():
            return str(value) if value.is_finite() else "null"
        case list():
            return f"[{', '.join(map(_json, value))}]"
        case dict():
            return "{" + ", ".join(f"{_json(key)}: {_json(each)}" for key, each in value.items()) + "}"
    return pydantic_core.to_json(value, inf_nan_mode="null", bytes_mode="hex", fallback=str).decode()
