"""A learner's hyperparameters, with their ranges and defaults."""

import math
from dataclasses import dataclass

from gtdsweep.core.values import Choice, Flag, Number


@dataclass(frozen=True)
class Parameter:
    """A learner's hyperparameter, which a sweep can vary and the rule reads by its name.

    It is a number, unless its default is a bool, which makes it a flag, or it has `choices`. A rule and
    the store hold every value as a float, so a flag is 0 or 1 there, and a choice is its place in `choices`.

    Args:
        name: Its name in sweep files and tables, in lower case.
        default: Its value in a sweep that does not set it. With none, it is required.
        low: The least value allowed.
        high: The greatest value allowed.
        open_low: Whether `low` itself is refused.
        open_high: Whether `high` itself is refused.
        choices: The words that it may be. Add new ones at the end, since stored cells hold their places.
        ignored_by: The choices, of another parameter, with which this one has no effect.
        whole: Whether it must be a whole number.
        is_limit: Whether it may also be infinite, for no limit.
    """

    name: str
    default: bool | float | str | None = None
    low: float = -math.inf
    high: float = math.inf
    open_low: bool = False
    open_high: bool = False
    choices: tuple[str, ...] = ()
    ignored_by: tuple[str, ...] = ()
    whole: bool = False
    is_limit: bool = False

    @property
    def is_flag(self) -> bool:
        return isinstance(self.default, bool)

    @property
    def is_number(self) -> bool:
        """Whether its values have an order, so that they can be drawn, widened and at an edge."""
        return isinstance(self.kind, Number)

    @property
    def kind(self) -> Choice | Flag | Number:
        if self.choices:
            return Choice(self.choices)
        if self.is_flag:
            return Flag()
        return Number(0.0, self.low, self.high, self.open_low, self.open_high, self.whole, self.is_limit)

    @property
    def range(self) -> str:
        return self.kind.range

    @property
    def stored_default(self) -> float | None:
        return None if self.default is None else self.stored(self.default)

    @property
    def example(self) -> float:
        """The default, or some value in range if there is none."""
        if self.default is not None:
            return self.stored(self.default)
        low, high = max(self.low, min(0, self.high - 1)), min(self.high, max(1, self.low + 1))
        return 0.0 if self.choices else (low + high) / 2

    def plain(self) -> "Parameter":
        """Return it in the types that its fields declare, as a store describes it.

        The learner keeps what the user wrote, such as an int, since a rule's identity may rest on that.
        """
        default = self.default if isinstance(self.default, bool | str | None) else float(self.default)
        ends = float(self.low), float(self.high), bool(self.open_low), bool(self.open_high)
        names = tuple(self.choices), tuple(self.ignored_by)
        return Parameter(self.name, default, *ends, *names, bool(self.whole), bool(self.is_limit))

    def allows(self, value: float) -> bool:
        if isinstance(self.kind, Number):
            return self.kind.allows(value)
        return value in range(len(self.choices) or 2)

    def checked(self, value: object) -> float:
        """Return a value that was given in Python as the float that engines take."""
        if isinstance(value, str) and not (self.choices or self.is_limit):
            raise self.kind.refusal(self.name, value)
        return self.stored(self.kind.checked(self.name, value))

    def stored(self, value: bool | float | str) -> float:
        """Return the float that stands for a checked value."""
        return float(self.choices.index(str(value)) if self.choices else value)

    def shown(self, value: float) -> bool | float | str:
        """Return the name, flag or number that a stored float stands for."""
        if self.choices:
            return self.choices[int(value)]
        return bool(value) if self.is_flag else float(value)
