"""A value of a sweep file that knows where it was written.

Scalars stay text until their use is known, so `1.10` is a number as a step size and text as a name.
"""

import math
import re
import unicodedata
from collections.abc import Collection
from contextlib import AbstractContextManager
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from gtdsweep.core.exceptions import InputError, blame_place, suggest
from gtdsweep.core.values import Choice, Count, Flag, Kind, Number
from gtdsweep.sweep.limits import MAX_NAME_LENGTH

_NUMBER = re.compile(r"[-+]?(\d+(_\d+)*\.?\d*|\.\d+)(e[-+]?\d{1,4})?", re.ASCII | re.IGNORECASE)
_LEADING_ZERO = re.compile(r"[-+]?0\d")
_COMMA = re.compile(r"[-+]?[\d.]+(,\d+)+(\.\d+)?(e[-+]?\d+)?", re.IGNORECASE)
_GROUPED_BY_POINTS = re.compile(r"[1-9]\d{0,2}(\.\d{3})+")
_ARITHMETIC = re.compile(r"[-+(]*[\d.][-+\d.e ()]*[*^/×][-+\d.e ()*^/×]+")


@dataclass(frozen=True)
class Node:
    value: "str | list[Node] | dict[str, Node] | None"  # keys are canonical
    place: str  # such as "sweep.yaml, line 3"
    quoted: bool = False
    written: str = ""  # a bracketed list's own text
    thing: object = None  # a learner, a problem or a function that was given as a Python object
    key: str = ""  # as it was written, if this is a value in a mapping

    def error(self, message: str) -> InputError:
        return InputError(f"{self.place}: {message}")

    def blame(self) -> AbstractContextManager[None]:
        """Give this place to input errors from code that knows nothing of the file."""
        return blame_place(self.place)

    def check_limit(self, count: int, limit: int, things: str, advice: str) -> None:
        if count > limit:
            shown = f"{count:,}" if count < 10**15 else f"{Decimal(count):.1e}"
            raise self.error(f"{shown} {things} are more than the limit of {limit:,}. {advice}")

    def items(self, what: str) -> "list[Node]":
        """Return a list's items. A lone value stands for a list of one."""
        if self.value == []:
            raise self.error(f"{what} is an empty list. Give it at least one value.")
        return self.value if isinstance(self.value, list) else [self]

    def mapping(self, what: str) -> "dict[str, Node]":
        """Return a mapping's keys and values. An empty key counts as absent."""
        if not isinstance(self.value, dict | None):
            raise self.error(f"{what} must hold `key: value` pairs, not {self._shown}.")
        return {key: node for key, node in (self.value or {}).items() if node.value is not None}

    def fields(self, what: str, known: Collection[str]) -> "dict[str, Node]":
        fields = self.mapping(what)
        for key, node in fields.items():
            if key not in known:
                raise node.error(f"{what} has no key {key!r}. {suggest(key, known)}")
        return fields

    def entry(self, what: str, example: str) -> "tuple[Node, dict[str, Node]]":
        """Return the name and the other keys of an item of `envs` or `learners`."""
        if not isinstance(self.value, dict):
            return self, {}
        fields = self.mapping(what)
        if "name" not in fields:
            raise self.error(f"{what} has no `name`. Write it like {example}.")
        return fields.pop("name"), fields

    def text(self, what: str, kind: str = "one name") -> str:
        if not isinstance(self.value, str) or self.thing is not None:
            raise self.error(f"{what} must be {kind}, not {self._shown}.")
        return self.value.strip()

    def title(self, what: str) -> str:
        """Return text of the user's choosing that names a sweep or a group."""
        text = self.text(what)
        if not text:
            raise self.error(f"{what} is empty. Give it some text, or leave the key out.")
        if any(unicodedata.category(character) in ("Cc", "Cs", "Zl", "Zp") for character in text):
            raise self.error(f"{what} holds a line break or another control character. Remove it.")
        self.check_limit(len(text), MAX_NAME_LENGTH, f"characters in the {what}", "Shorten it.")
        return text

    def checked(self, what: str, kind: Kind) -> Any:
        """Read the text as a value of this kind. The kind says which values are allowed."""
        value: object
        if isinstance(kind, Count):
            value = self._whole(what)
        else:
            value = self.number(what) if isinstance(kind, Number) else self.text(what, kind.range)
        with self.blame():
            return kind.checked(what, value)

    def choice(self, what: str, choices: Collection[str]) -> str:
        return self.checked(what, Choice(tuple(choices)))

    def flag(self, what: str) -> bool:
        return self.checked(what, Flag())

    def integer(self, what: str, low: int, high: int) -> int:
        return self.checked(what, Count(low=low, high=high))

    def decimal(self, what: str) -> Decimal:
        text = self.text(what, "a number").replace("−", "-")
        if not _NUMBER.fullmatch(text):
            raise self.error(f"{what} must be a number, not {self._shown}. {_number_advice(text)}")
        if _LEADING_ZERO.match(text):
            raise self.error(
                f"{what} has {text}, with a leading zero, which looks like a decimal comma gone wrong. "
                "Write decimals with a point, as in 0.001, and other numbers with no leading zero."
            )
        if not math.isfinite(float(text)):
            raise self.error(f"{what} is too large to compute with. Use a number below 1e308.")
        return Decimal(text)

    def number(self, what: str) -> float:
        return float(self.decimal(what)) + 0.0  # adding zero turns -0.0 into 0.0

    def _whole(self, what: str) -> int | float:
        text = self.text(what, "a whole number")
        if _GROUPED_BY_POINTS.fullmatch(text):
            raise self.error(
                f"{what} is {text}, where a point could mark decimals or thousands. "
                f"Write digits alone, as in {text.replace('.', '')}."
            )
        number = self.decimal(what)
        return int(number) if number == int(number) else float(number)

    def plain(self, what: str, *, names_objects: bool = False) -> Any:
        """Return Python data, for a value whose type is known from its looks alone."""
        if self.thing is not None and not names_objects:
            return self.thing
        if isinstance(self.value, list):
            return [item.plain(what, names_objects=names_objects) for item in self.value]
        if isinstance(self.value, dict):
            return {x.key or key: x.plain(key, names_objects=names_objects) for key, x in self.value.items()}
        if self.value is None or self.quoted:
            return self.value
        if self.value.lower() in ("true", "false"):
            return self.flag(what)
        if any(pattern.fullmatch(self.value) for pattern in (_NUMBER, _COMMA, _ARITHMETIC)):
            number = self.decimal(what)
            return int(number) if self.value.lstrip("+-").replace("_", "").isdigit() else self.number(what)
        return self.value

    @property
    def _shown(self) -> str:
        if isinstance(self.value, str):
            return repr(self.value if len(self.value) <= 60 else f"{self.value[:60]}…")
        return "empty" if self.value is None else "a list" if isinstance(self.value, list) else "a mapping"


def setting(fields: dict[str, Node], key: str, kind: Kind) -> Any:
    """Return the value of a key, or its kind's default if it is absent."""
    return fields[key].checked(key, kind) if key in fields else kind.default


def _number_advice(text: str) -> str:
    if _COMMA.fullmatch(text):
        return (
            "A decimal comma or a thousands separator is not read: "
            "write 0.1 or 2000, and a list in brackets, as in [1, 2]."
        )
    if _ARITHMETIC.fullmatch(text):
        return "Arithmetic is not worked out: write the result, or powers as {base: 2, from: -3, to: 0}."
    return "Write a number like 20, 0.01 or 1e-3, and a list in brackets with commas, as in [1, 2]."
