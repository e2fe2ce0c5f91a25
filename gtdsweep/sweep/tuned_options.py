"""An option that `select.tune` names is a parameter of its pools, so it is ranked and shown as one."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from gtdsweep.core.parameters import Parameter
from gtdsweep.core.values import Setting


@dataclass(frozen=True)
class TunedOption(Parameter):
    """Null comes after the other `values`: among numbers it is stored as infinity."""

    values: tuple[Setting, ...] = ()

    @classmethod
    def of(cls, name: str, low: float, high: float, settings: Iterable[Setting]) -> "TunedOption":
        values = tuple(sorted(dict.fromkeys(settings), key=lambda value: value is None))
        are_numbers = all(type(value) in (int, float) for value in values if value is not None)
        return cls(name, None, low, high, choices=() if are_numbers else (*map(str, values),), values=values)

    def stored(self, value: Any) -> float:
        return float(self.values.index(value) if self.choices else math.inf if value is None else value)

    def shown(self, value: float) -> Any:
        return self._by_float[value]

    @cached_property
    def _by_float(self) -> dict[float, Setting]:
        return {self.stored(value): value for value in self.values}
