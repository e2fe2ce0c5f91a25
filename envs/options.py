"""The kinds of option. Each checks a value and gives its one canonical form."""

import math
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from gtdsweep.envs.limits import MAX_MAGNITUDE
from gtdsweep.exceptions import InputError, suggest

Value = bool | int | float | str | None


class Option(Protocol):
    @property
    def default(self) -> Value: ...

    def checked(self, name: str, value: object) -> Value: ...


@dataclass(frozen=True)
class Number:
    default: float = 0.0
    low: float = -MAX_MAGNITUDE
    high: float = MAX_MAGNITUDE

    def checked(self, name: str, value: object) -> float:
        number = as_number(value)
        if number is None or not self.low <= number <= self.high:
            raise InputError(
                f"{name} must be a number from {self.low:g} to {self.high:g}, not {plain(value)!r}."
            )
        return float(number) + 0.0


@dataclass(frozen=True)
class Count:
    default: int = 0
    low: int = 0
    high: float = math.inf

    def checked(self, name: str, value: object) -> int:
        number = as_number(value)
        if number is None or not self.low <= number <= self.high or number % 1 != 0:
            span = f"from {self.low} to {self.high:,}" if self.high < math.inf else f"of at least {self.low}"
            raise InputError(f"{name} must be a whole number {span}, not {plain(value)!r}.")
        return int(number)


@dataclass(frozen=True)
class Flag:
    default: bool = False

    def checked(self, name: str, value: object) -> bool:
        text = str(value).strip().lower()
        if text not in ("true", "false"):
            raise InputError(f"{name} must be true or false, not {plain(value)!r}.")
        return text == "true"


@dataclass(frozen=True)
class Choice:
    """One of `choices`; the first is the default."""

    choices: tuple[str, ...]

    @property
    def default(self) -> str:
        return self.choices[0]

    def checked(self, name: str, value: object) -> str:
        text = str(value).strip().lower()
        if text not in self.choices:
            raise InputError(f"{name} cannot be {plain(value)!r}. {suggest(value, self.choices)}")
        return text


def plain(value: Any) -> Any:
    """A NumPy scalar as Python's own."""
    return value.item() if isinstance(value, np.generic) else value


def as_number(value: object) -> int | float | None:
    """A number or its text as a number, and anything else, flags included, as None."""
    value = plain(value)
    if isinstance(value, str):
        for parse in (int, float):
            with suppress(ValueError):
                return parse(value)
    return value if isinstance(value, int | float) and not isinstance(value, bool) else None


def is_vector(value: object) -> bool:
    return isinstance(value, list | tuple | range) or (isinstance(value, np.ndarray) and value.ndim > 0)
