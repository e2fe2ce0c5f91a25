"""A stored sweep's tables. `Results` says what each holds."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from gtdsweep.analysis.best import best_rows, transfer_table
from gtdsweep.analysis.comparisons import comparison_table, leaderboard_table
from gtdsweep.analysis.filters import Filter
from gtdsweep.analysis.frames import Part, to_frame, with_roles
from gtdsweep.analysis.stored import Across, StoredSweep
from gtdsweep.core.columns import METHOD, ROLES, Role
from gtdsweep.core.exceptions import InputError
from gtdsweep.core.metric import Metric
from gtdsweep.core.scores import AREA, curve_column, stderr_column
from gtdsweep.envs.limits import MAX_FEATURES
from gtdsweep.store.cells import Cells
from gtdsweep.sweep.limits import MAX_WEIGHT_ROWS
from gtdsweep.sweep.model import Group
from gtdsweep.sweep.pools import Pool, pools_of
from gtdsweep.tuning.pooling import PooledCells
from gtdsweep.tuning.sensitivity import sensitivities
from gtdsweep.tuning.statistics import mean_and_stderr


class Query:
    """A choice of a sweep's score, pools and rows. What is not chosen is as its `select` has it."""

    def __init__(
        self,
        stored: StoredSweep,
        metric: Metric | str | None = None,
        by: str | None = None,
        across: Across = None,
        where: Mapping[str, Any] | None = None,
    ) -> None:
        self.stored, self.sweep, self.frames = stored, stored.sweep, stored.frames
        self.score, self.across, self.where = stored.criterion(metric, by), across, where or {}

    def cells(self) -> pd.DataFrame:
        return self.frames.frame(self.cell_table())

    def cell_table(self, replays: bool = True) -> pa.Table:
        """Return `cells` as an Arrow table, which takes less memory."""
        also = ("seed", "diverged")
        wanted = Filter(self.where, [*self.frames.columns, *also])
        seeds = np.array([wanted.accepts("seed", seed) for seed in self.sweep.seeds])

        def table(group: Group) -> pa.Table:
            cells = self.stored.group_cells(group)
            outcomes = np.where(
                cells.diverged, wanted.accepts("diverged", True), wanted.accepts("diverged", False)
            )
            return self.frames.table(group, *cell_columns(cells, cells.done & outcomes & seeds))

        groups = self.stored.groups(self.where, also)
        if replays:
            self.stored.areas.find_if_quick(self.stored, groups)
        return pa.concat_tables(map(table, groups)) if groups else table(self.sweep.groups[0]).slice(0, 0)

    def configs(self) -> pd.DataFrame:
        areas, pools = self.stored.areas, self.stored.pools(self.where, across=self.across)
        find = areas.find if self.score.by == AREA else areas.find_if_quick
        find(self.stored, [group for pool in pools for group in pool.groups])
        return self.frames.frame(self._config_table(pools))

    def best(self, top: int = 1) -> pd.DataFrame:
        if top < 1:
            raise InputError(f"top must be at least 1, not {top}.")

        def table(pool: Pool) -> pa.Table:
            return self.frames.table(
                pool, *best_rows(self.stored, self.stored.ranking(pool, self.score), top)
            )

        return self.frames.frame(self._joined(self._pools_to_rank(), table))

    def compare(self, baseline: str | None = None, holm: bool = True) -> pd.DataFrame:
        return self.frames.frame(comparison_table(self, baseline, holm))

    def leaderboard(self, baseline: str | None = None, holm: bool = True) -> pd.DataFrame:
        frame, metric = self.frames.frame(leaderboard_table(self, baseline, holm)), self.score.metric
        frame.attrs[METHOD] = {
            "score": self.score.title
            + (", relative to that of θ₀" if self.sweep.scaled and metric.is_error else ""),
            "is_error": metric.is_error,
            "seeds": self.sweep.holdout_count,
            "holm": holm,
        }
        return frame

    def transfer(self) -> pd.DataFrame:
        return self.frames.frame(transfer_table(self.stored, self.score, self.where))

    def sensitivity(self) -> pd.DataFrame:
        has_names = any(
            each.choices and len(pool.axes[each.name]) > 1
            for pool in pools_of(self.sweep)
            for each in pool.parameters
        )

        types = {"parameter": pa.string(), "low": pa.float64(), "high": pa.float64(), "choices": pa.string()}
        types |= {"importance": pa.float64(), "near_best": pa.float64()}
        if not has_names:
            del types["choices"]

        def table(pool: Pool) -> pa.Table:
            start = self.stored.start_score(pool, self.score.metric)
            rows = sensitivities(self.stored.ranking(pool, self.score), start)
            columns = {
                name: pa.array([getattr(row, name) for row in rows], kind, from_pandas=True)
                for name, kind in types.items()
            }
            return self.frames.sensitivity_table(pool, columns)

        return with_roles(
            to_frame(self._joined(self._pools_to_rank(), table)), self.frames.problem_columns, ()
        )

    def curves(self, holdout: bool = False) -> pd.DataFrame:
        rows = partial(_curve_rows, metrics=self.sweep.metrics)
        return self._runs_frame(rows, [*map(curve_column, self.sweep.metrics)], *self._shown_runs(holdout))

    def weights(self, holdout: bool = False) -> pd.DataFrame:
        singles, seeds = self._shown_runs(holdout)
        widths = (single.problem.width for single in singles)
        if (count := len(seeds) * sum(each for each in widths if each > MAX_FEATURES)) > MAX_WEIGHT_ROWS:
            raise InputError(
                f"These weights would fill {count:,} rows, and the limit is {MAX_WEIGHT_ROWS:,}. "
                f"Ask for fewer at a time, with filters such as learner and seed={seeds[0]}."
            )
        return self._runs_frame(_weight_rows, ["weights"], singles, seeds)

    def sql(self, query: str) -> pd.DataFrame:
        from gtdsweep.analysis.sql import may_read_areas, names_areas, run_query

        if names_areas(query):
            self.stored.areas.find_where_possible(self.stored)
        elif may_read_areas(query):
            self.stored.areas.find_if_quick(self.stored, self.sweep.groups)
        configs = partial(self._config_table, self.stored.pools({}))
        frame = to_frame(run_query(query, {"cells": partial(self.cell_table, False), "configs": configs}))
        frame.attrs[ROLES] = {name: Role.MEASURE.value for name in self.sweep.score_columns if name in frame}
        return frame

    def _pools_to_rank(self) -> list[Pool]:
        return self.stored.pools_to_rank(self.where, self.score, self.across)

    def _config_table(self, pools: list[Pool]) -> pa.Table:
        def table(pool: Pool) -> pa.Table:
            cells = self.stored.pooled_cells(pool, columns := self.sweep.score_columns)
            return self.frames.table(pool, *config_columns(cells, columns, self.score.column))

        return self._joined(pools, table)

    def _shown_runs(self, holdout: bool) -> tuple[list[Group], list[int]]:
        wanted = Filter(self.where, [*self.frames.columns, "seed"])
        offered = self.sweep.holdout_seeds if holdout else self.sweep.seeds
        if not (seeds := [seed for seed in offered if wanted.accepts("seed", seed)]):
            raise InputError(f"The sweep has no such {'held-out' if holdout else 'tuning'} seeds.")
        return self.stored.winning_groups(self.where, self.score, self.across, ["seed"]), seeds

    def _runs_frame(
        self,
        rows: Callable[[Cells], Part],
        columns: list[str],
        singles: list[Group],
        seeds: list[int],
    ) -> pd.DataFrame:
        runs = (self.stored.group_runs(each, seeds, columns) for each in singles)
        return self.frames.frame(
            pa.concat_tables(self.frames.table(each.group, *rows(each)) for each in runs)
        )

    def _joined(self, pools: list[Pool], table: Callable[[Pool], pa.Table]) -> pa.Table:
        """With no pools, the table is empty but has its columns."""
        return pa.concat_tables(map(table, pools or pools_of(self.sweep)[:1])).slice(0, None if pools else 0)


def cell_columns(cells: Cells, wanted: np.ndarray) -> Part:
    configs, seeds = np.nonzero(wanted)
    step = cells.diverged_at[wanted].astype(np.int64)
    columns = {"seed": cells.seeds[seeds], "diverged": step > 0, "diverged_at": np.ma.masked_equal(step, 0)}
    return configs, columns | {name: cells[name][wanted] for name in cells.kept}


def config_columns(cells: PooledCells, names: Sequence[str], selected: str) -> Part:
    done = cells.done
    configs = np.flatnonzero(done.any(axis=1))
    summary = {name: _over_seeds(cells[name][configs], done[configs]) for name in names}
    columns = {"score": summary[selected][0], "stderr": summary[selected][1]}
    columns |= {"seeds": done.sum(axis=1)[configs], "diverged": cells.diverged.sum(axis=1)[configs]}
    columns |= {name: mean for name, (mean, _) in summary.items()}
    return configs, columns | {stderr_column(name): stderr for name, (_, stderr) in summary.items()}


def _over_seeds(scores: np.ndarray, done: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A score that only some of a configuration's cells were stored with is null, not a mean of those."""
    is_whole = ~(np.isnan(scores) & done).any(axis=1, keepdims=True)
    return mean_and_stderr(np.where(done & is_whole, scores, np.nan))


def _curve_rows(runs: Cells, metrics: tuple[Metric, ...]) -> Part:
    steps = np.array(runs.group.problem.checkpoints)
    columns = {"seed": np.repeat(runs.seeds, len(steps)), "step": np.tile(steps, len(runs.seeds))}
    columns |= {metric.name: runs[curve_column(metric)].ravel() for metric in metrics}
    return np.zeros(len(columns["seed"]), dtype=int), columns


def _weight_rows(runs: Cells) -> Part:
    problem = runs.group.problem
    features = np.tile(np.arange(problem.width), len(runs.seeds))
    columns = {
        "seed": np.repeat(runs.seeds, problem.width),
        "feature": features,
        "is_noise": features >= problem.real_width,
        "weight": runs["weights"].ravel(),
    }
    return np.zeros(len(features), dtype=int), columns
