"""CSV and JSON, which hold every column at full precision."""

import re
from decimal import Decimal
from typing import Any

import pandas as pd
import pydantic_core

from gtdsweep.tables.values import texts

_FORMULA = re.compile(r"[\t\r]|\s*[=+\-@]")
_NEEDS_QUOTES = re.compile(r'[,"\r\n]')
_NEGATIVE_NUMBER = re.compile(r"-\d+(\.\d+)?(e[+-]?\d+)?")


def csv_lines(frame: pd.DataFrame, header: bool = True) -> str:
    """`DataFrame.to_csv` takes twice as long, and would let a bare carriage return start a new row."""
    lines = [",".join(map(_csv_field, frame.columns))] if header else []
    lines += map(",".join, zip(*(texts(column, _csv_field) for _, column in frame.items()), strict=True))
    return "".join((line or '""') + "\n" for line in lines)  # readers skip an empty line


def _csv_field(value: Any) -> str:
    text = csv_text(value)
    return '"{}"'.format(text.replace('"', '""')) if _NEEDS_QUOTES.search(text) else text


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
    members = [_members(key, frame.iloc[:, place]) for place, key in enumerate(_distinct_keys(frame))]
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
