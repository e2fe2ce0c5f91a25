"""`--where`: narrowing a sweep to some groups, parameter values and seeds."""

import json
import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from numbers import Real
from typing import Any

import pandas as pd
from pandas.api.types import is_list_like

from gtdsweep.core.exceptions import InputError, suggest
from gtdsweep.core.spelling import canonical_name
from gtdsweep.core.user_code.references import GivenCode
from gtdsweep.core.values import INFINITY, Keywords
from gtdsweep.sweep.model import Group
from gtdsweep.sweep.pools import Pool

_WORDS = {"true": 1.0, "false": 0.0} | dict.fromkeys(INFINITY, math.inf)

Where = Mapping[str, Any] | None


def all_filters(where: Where, keywords: Mapping[str, Any]) -> dict[str, Any]:
    """Join a method's `where` and its keyword filters."""
    if not isinstance(where, Mapping | None):
        raise InputError(
            f"`where` maps columns to values, as in where={{'learner': 'tdc'}}, but is {where!r}."
        )
    given = [(str(name), value) for name, value in [*(where or {}).items(), *keywords.items()]]
    names = [canonical_name(name) for name, _ in given]
    if repeated := [name for name in names if names.count(name) > 1]:
        raise InputError(f"{repeated[0]} is filtered twice. Give it once, with a list for several values.")
    return dict(given)


class Filter:
    """Each key takes a value or a list of them. None matches the groups that lack the column."""

    def __init__(self, where: Mapping[str, Any], columns: list[str]) -> None:
        self._wanted: dict[str, list[Any]] = {}
        names = {name.lower(): name for name in columns}
        for key, value in where.items():
            if canonical_name(key) not in names:
                raise InputError(f"Cannot filter by {key!r} here. {suggest(key, columns)}")
            several = is_list_like(value) and not isinstance(value, Mapping)
            self._wanted[names[canonical_name(key)]] = [*map(_as_shown, value if several else [value])]

    def accepts(self, column: str, value: Any) -> bool:
        if column not in self._wanted:
            return True
        wanted = self._wanted[column]
        return any(_same(value, each) for each in (*wanted, wanted))  # a list may also be one vector

    def narrow(self, pool: Pool) -> Pool | None:
        """Return the pool with only the wanted problems and values, or None if nothing of it is wanted."""
        kept = pool.keeping(lambda group: self._matches(group, pool.across))
        return self.narrow_axes(kept) if kept.groups else None

    def narrow_axes(self, pool: Pool) -> Pool | None:
        if self._wanted.keys().isdisjoint(each.name for each in pool.parameters):
            return pool
        configurations = pool.configurations.where(
            lambda name, value: self.accepts(name, pool.parameter(name).shown(value))
        )
        return pool.having(configurations) if configurations.size else None

    def near_misses(self, pools: Sequence[Pool]) -> Iterator[str]:
        """Name the nearest value of each parameter that was asked for a number that no grid has."""
        pools = [pool for pool in pools if any(self._matches(group, pool.across) for group in pool.groups)]
        for name, (first, *_) in ((name, values) for name, values in self._wanted.items() if values):
            having = (p for p in pools if any(e.name == name and e.is_number for e in p.parameters))
            values = {value for pool in having for value in pool.configurations.axes[name]}
            if values and not any(self.accepts(name, value) for value in values):
                with suppress(TypeError, ValueError):  # what was asked for is no number
                    nearest = min(values, key=lambda x: (abs(x - float(first)), -x))
                    yield f"The nearest {name} is {nearest:.14g}."  # with enough digits to match it

    def _matches(self, group: Group, pooled: tuple[str, ...]) -> bool:
        """A pooled column is null in the tables, so None matches all of its values."""
        fixed = (name for name in self._wanted if name not in (*group.learner.defaults, "seed", "diverged"))
        return all(
            self.accepts(name, group.columns.get(name)) or (name in pooled and self.accepts(name, None))
            for name in fixed
        )


def _as_shown(wanted: Any) -> Any:
    """A column holds a mapping as JSON and a function by its name, and pandas gives its nulls as NaN."""
    if pd.isna(wanted) is True:
        return None
    if isinstance(wanted, Mapping):
        return Keywords().checked("A filter", wanted)
    return str(GivenCode(wanted)) if callable(wanted) else wanted


def _same(value: Any, wanted: Any) -> bool:
    if isinstance(value, tuple) or isinstance(wanted, list | tuple):
        with suppress(ValueError):  # a table holds a vector as text
            value, wanted = (json.loads(each) if isinstance(each, str) else each for each in (value, wanted))
        are_vectors = all(isinstance(each, list | tuple) for each in (value, wanted))
        return are_vectors and len(value) == len(wanted) and all(map(_same, value, wanted))
    if isinstance(value, str) and wanted is not None:
        return value.casefold() == str(wanted).casefold()
    if isinstance(value, Real) and isinstance(wanted, str):
        try:
            return _same(value, float(_WORDS.get(wanted.lower(), wanted)))
        except ValueError:
            return False
    if isinstance(value, float) and isinstance(wanted, Real):  # np.arange gives 0.30000000000000004 for 0.3
        return math.isclose(value, wanted, rel_tol=1e-12)
    return bool(value == wanted)
