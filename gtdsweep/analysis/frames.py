"""Tables whose rows start with the columns that identify a configuration."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from gtdsweep.core.columns import COLUMNS, ROLES, USUAL_PARAMETERS, Role, setting_column, tuned_column
from gtdsweep.core.parameters import Parameter
from gtdsweep.core.spelling import setting_text
from gtdsweep.core.values import Setting
from gtdsweep.sweep.model import Group, Sweep, outdated_remark
from gtdsweep.sweep.pools import Pool

# Which configuration each row is (None for a row that is about no configuration), and the other columns.
Part = tuple[np.ndarray | None, dict[str, Any]]

_TYPES = {bool: pa.bool_(), int: pa.int64(), float: pa.float64(), str: pa.string()}


class Frames:
    """Gives a column one type in every table of a sweep, and null where a group lacks it."""

    def __init__(self, sweep: Sweep) -> None:
        problems = sweep.problems
        settings = [problem.columns for problem in problems]
        names = dict.fromkeys(
            ["env", *(name for problem in problems for name in problem.options), *settings[0]]
        )
        self.problem_columns = [name for name in names if name not in sweep.tune]
        self._tuned = list(sweep.tune)
        self._is_outdated = any(group.faults for group in sweep.groups)
        self._types = {name: _common_type(each.get(name) for each in settings) for name in names}
        self._types |= {"learner": str, "label": str}
        parameters = [parameter for group in sweep.groups for parameter in group.learner.parameters]
        self._parameters: dict[str, type] = dict.fromkeys(USUAL_PARAMETERS, float)
        self._parameters |= {each.name: type(each.shown(0)) for each in parameters}

    @property
    def columns(self) -> list[str]:
        return [*self._types, *self._parameters]

    def table(self, owner: Group | Pool, configs: np.ndarray | None, values: Mapping[str, Any]) -> pa.Table:
        """Make a row for each numbered configuration, or with None, one row that has no parameters."""
        count = 1 if configs is None else len(configs)
        columns, varied = (
            self._fixed(owner, count),
            {} if configs is None else owner.configurations.values(configs),
        )
        if isinstance(owner, Pool):
            varied = {name: column for name, column in varied.items() if name not in owner.unlike_parameters}
            for option in (each for each in owner.tuned if each.name in varied):
                axis, places = np.unique(varied[option.name], return_inverse=True)
                shown = [self.scalar(option.name, option.shown(value)) for value in axis]
                columns[option.name] = pa.array(shown, columns[option.name].type).take(places)
        for name, kind in self._parameters.items():
            columns[name] = (
                shown_column(owner.learner.parameter(name), varied[name])
                if name in varied
                else pa.nulls(count, _TYPES[kind])
            )
        return _joined(columns, {**values, **self._outdated(owner, count)})

    def sensitivity_table(self, pool: Pool, values: Mapping[str, Any]) -> pa.Table:
        """Parameters and tuned options are its rows, so it has no columns for them."""
        fixed = self._fixed(pool, count := len(values["parameter"]))
        columns = {name: column for name, column in fixed.items() if name not in self._tuned}
        return _joined(columns, {**values, **self._outdated(pool, count)})

    def frame(self, table: pa.Table) -> pd.DataFrame:
        """Convert one of these tables, and note the role of each column for whatever displays it."""
        return with_roles(to_frame(table), self.problem_columns, [*self._tuned, *self._parameters])

    def scalar(self, name: str, value: Setting) -> pa.Scalar:
        kind = self._types[name]
        convert = setting_text if kind is str else kind
        return pa.scalar(None if value is None else convert(value), _TYPES[kind])

    def _outdated(self, owner: Group | Pool, count: int) -> dict[str, pa.Array]:
        """Only a sweep with outdated results has this column."""
        if not self._is_outdated:
            return {}
        groups = owner.groups if isinstance(owner, Pool) else [owner]
        return {"outdated": pa.repeat(outdated_remark(groups), count)}

    def _fixed(self, owner: Group | Pool, count: int) -> dict[str, pa.Array]:
        fixed = owner.columns
        return {name: pa.repeat(self.scalar(name, fixed.get(name)), count) for name in self._types}


def shown_column(parameter: Parameter, stored: np.ndarray) -> pa.Array:
    """Return the names, flags or numbers that stored floats stand for."""
    if parameter.choices:
        return pa.array(parameter.choices).take(stored.astype(int))
    return pa.array(stored.astype(bool if parameter.is_flag else float))


def with_roles(
    frame: pd.DataFrame, problem_columns: Collection[str], parameters: Collection[str]
) -> pd.DataFrame:
    roles = {name: column.role for name, column in COLUMNS.items()}
    problem_columns = [*problem_columns, *map(tuned_column, problem_columns)]
    for names, role in ((parameters, Role.PARAMETER), (problem_columns, Role.PROBLEM)):
        roles |= {setting_column(name) if setting_column(name) in frame else name: role for name in names}
    frame.attrs[ROLES] = {name: roles.get(name, Role.MEASURE).value for name in frame.columns}
    return frame


def to_frame(table: pa.Table) -> pd.DataFrame:
    """Integers and flags keep their type where some are null."""
    frame = table.to_pandas()
    for name, column in zip(table.column_names, table.columns, strict=True):
        if (
            column.null_count
            and column.type in (pa.int64(), pa.bool_())
            and table.column_names.count(name) == 1
        ):
            frame[name] = frame[name].astype("Int64" if column.type == pa.int64() else "boolean")
    return frame


def _joined(identity: dict[str, pa.Array], values: Mapping[str, Any]) -> pa.Table:
    """A measure always has its own name."""
    settings = {setting_column(name) if name in values else name: each for name, each in identity.items()}
    return pa.table(settings | {name: pa.array(each, from_pandas=True) for name, each in values.items()})


def _common_type(values: Iterable[Setting]) -> type:
    kinds = {type(value) for value in values if value is not None}
    if kinds == {int, float}:
        return float
    return kinds.pop() if len(kinds) == 1 and tuple not in kinds else str
