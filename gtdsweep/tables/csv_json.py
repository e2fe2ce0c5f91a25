"""CSV and JSON, which hold every column at full precision."""

import json
import math
import re
from decimal import Decimal
from itertools import chain
from typing import Any

import pandas as pd

from gtdsweep.tables.values import texts

_FORMULA = re.compile(r"[\t\r]|\s*[=+\-@]")
_NEEDS_QUOTES = re.compile(r'[,"\r\n]')
_NEGATIVE_NUMBER = re.compile(r"-\d+(\.\d+)?(e[+-]?\d+)?")


def to_csv(frame: pd.DataFrame) -> str:
    return csv_lines(frame, header=True).removesuffix("\n")


def csv_lines(frame: pd.DataFrame, header: bool) -> str:
    rows = zip(*(texts(column, _csv_field) for _, column in frame.items()), strict=True)
    lines = map(",".join, chain([map(_csv_field, frame.columns)] * header, rows))
    return "".join((line or '""') + "\n" for line in lines)  # readers skip an empty line


def _csv_field(value: Any) -> str:
    """`csv.writer` would leave a carriage return unquoted, and what follows it would start a new row."""
    text = csv_text(value)
    return '"{}"'.format(text.replace('"', '""')) if _NEEDS_QUOTES.search(text) else text


def csv_text(value: Any) -> str:
    if isinstance(value, str):  # an apostrophe keeps a spreadsheet from running the text
        return f"'{value}" if _FORMULA.match(value) and not _NEGATIVE_NUMBER.fullmatch(value) else value
    if isinstance(value, bool | list | dict):
        return _json(value)
    return "" if value is None else str(value)


def to_json(frame: pd.DataFrame) -> str:
    members = [
        _members(key, column) for key, (_, column) in zip(_distinct_keys(frame), frame.items(), strict=True)
    ]
    rows = ",\n".join(f"  {{{', '.join(row)}}}" for row in zip(*members, strict=True))
    return f"[\n{rows}\n]" if rows else "[]"


def _members(key: str, column: pd.Series) -> list[str]:
    prefix = f"{json.dumps(key)}: "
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
    """`json.dumps` alone would write Infinity, and refuse a decimal."""
    match value:
        case float() | Decimal():
            return str(value) if math.isfinite(value) else "null"
        case list():
            return f"[{', '.join(map(_json, value))}]"
        case dict():
            return "{" + ", ".join(f"{json.dumps(key)}: {_json(each)}" for key, each in value.items()) + "}"
    return json.dumps(value, default=str)
