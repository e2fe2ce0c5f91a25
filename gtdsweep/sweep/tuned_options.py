"""An option that `select.tune` names is a parameter of its pools, so it is ranked and shown as one."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from gtdsweep.core.parameters import Parameter
from gtdsweep.core.spelling import setting_text
from gtdsweep.core.values import Setting
from gtdsweep.sweep.model import ProblemSpec


@dataclass(frozen=True)
class TunedOption(Parameter):
    """Null comes after the other `values`: among numbers it is stored as infinity."""

    values: tuple[Setting, ...] = ()

    def stored(self, value: Any) -> float:
        return float(self.values.index(value) if self.choices else math.inf if value is None else value)

    def shown(self, value: float) -> Any:
        return self._by_float[value]

    @cached_property
    def _by_float(self) -> dict[float, Setting]:
        return {self.stored(value): value for value in self.values}


def tuned_options(
    ranges: Mapping[str, tuple[float, float]], problems: Sequence[ProblemSpec]
) -> list[TunedOption]:
    options = []
    for name, (low, high) in ranges.items():
        distinct = dict.fromkeys(problem.options.get(name) for problem in problems)
        values = tuple(sorted(distinct, key=lambda value: value is None))
        are_numbers = all(type(value) in (int, float) for value in values if value is not None)
        choices = () if are_numbers else tuple(map(setting_text, values))
        options.append(TunedOption(name, low=low, high=high, choices=choices, values=values))
    return options
