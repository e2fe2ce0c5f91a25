"""A stored sweep, as tables."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from os import PathLike
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa

from gtdsweep.analysis import measures
from gtdsweep.analysis.filters import Filter
from gtdsweep.analysis.frames import to_frame
from gtdsweep.analysis.leaderboard import leaderboard_table
from gtdsweep.analysis.leaders import leaders
from gtdsweep.analysis.reading import Reading
from gtdsweep.analysis.status import search_notes, status
from gtdsweep.analysis.winners import comparison_table, transfer_table
from gtdsweep.core.columns import METHOD
from gtdsweep.core.exceptions import InputError
from gtdsweep.core.notices import warn
from gtdsweep.core.scores import AREA, Score, curve_column
from gtdsweep.envs.limits import MAX_FEATURES
from gtdsweep.store.cells import Cells
from gtdsweep.store.folders import store_folder
from gtdsweep.store.record import Record
from gtdsweep.sweep.limits import MAX_WEIGHT_ROWS
from gtdsweep.sweep.model import Group
from gtdsweep.sweep.pool_checks import check_pools
from gtdsweep.sweep.pools import Pool, pools_of
from gtdsweep.tuning.sensitivity import sensitivities

if TYPE_CHECKING:
    from gtdsweep.learners.diagnosis import Diagnosis

Across = str | Sequence[str] | None


class Analysis(Reading):
    """A keyword that names a column filters any table, as in `learner="tdc"` or `alpha=[0.1, 0.2]`.

    `metric`, `by` and `across` choose the score and the pools, and default to the sweep's `select`.
    """

    @classmethod
    def open(cls, store: str | PathLike[str] | None, name: str) -> Self:
        """Return a stored sweep, with a warning if cells may be missing."""
        record = Record.find(store_folder(store), name)
        if failures := record.failures():
            label, error = failures[0]["label"], failures[0]["error"]
            warn(f"The sweep {name!r} has failed cells, so its results may change. {label}: {error}")
        elif not record.is_finished():
            warn(f"The sweep {name!r} has not finished, so its results may change.")
        return cls(record)

    def status(self) -> dict[str, Any]:
        return status(self.record)

    def search_notes(self) -> list[str]:
        """Return sentences on what the sweep's search skipped or added."""
        return search_notes(self.record, self.sweep)

    def cells(self, **where: Any) -> pd.DataFrame:
        """Return a row for each tuning cell, neither pooled nor scaled. Held-out reruns are left out."""
        return self.frames.frame(self.cell_table(where))

    def configs(
        self, metric: str | None = None, by: str | None = None, *, across: Across = None, **where: Any
    ) -> pd.DataFrame:
        """Return a row for each configuration: its means over seeds, and on how many it `diverged`."""
        score, pools = self.criterion(metric, by), self.pools(where, across=across)
        find = self.areas.find if score.by == AREA else self.areas.find_if_quick
        find(self, [group for pool in pools for group in pool.groups])
        return self.frames.frame(self._config_table(pools, score))

    def best(
        self,
        metric: str | None = None,
        by: str | None = None,
        top: int = 1,
        *,
        across: Across = None,
        **where: Any,
    ) -> pd.DataFrame:
        """Return the `top` configurations of each group, or of each pool of groups."""
        if top < 1:
            raise InputError(f"top must be at least 1, not {top}.")
        score = self.criterion(metric, by)
        pools = self.pools_to_rank(where, score, across)
        return self.frames.frame(
            self._table(pools, lambda pool: leaders(self, self.ranking(pool, score), score, top))
        )

    def compare(
        self,
        baseline: str | None = None,
        metric: str | None = None,
        by: str | None = None,
        *,
        across: Across = None,
        holm: bool = True,
        **where: Any,
    ) -> pd.DataFrame:
        """Compare each winner with the baseline's on the same problems, paired by held-out seed.

        `holm` corrects for the number of comparisons in the table.
        """
        score = self.criterion(metric, by)
        self.pools_to_rank({}, score, across)
        return self.frames.frame(comparison_table(self, baseline, score, where, across, holm))

    def leaderboard(
        self,
        *,
        metric: str | None = None,
        by: str | None = None,
        across: Across = None,
        holm: bool = True,
        baseline: str | None = None,
        **where: Any,
    ) -> pd.DataFrame:
        """Return each winner's held-out error on each problem, and its `standing` against the leader there.

        `holm` corrects for the number of comparisons in the table. `baseline` adds errors relative to its.
        """
        score = self.criterion(metric, by)
        self.pools_to_rank({}, score, across)
        frame = self.frames.frame(leaderboard_table(self, score, where, across, holm, baseline))
        title = score.title + (", relative to that of θ₀" if score.metric.name in self.sweep.scaled else "")
        frame.attrs[METHOD] = {
            "score": title,
            "seeds": self.sweep.holdout_count,
            "holm": holm,
            "is_error": score.metric.is_error,
        }
        return frame

    def transfer(self, metric: str | None = None, by: str | None = None, **where: Any) -> pd.DataFrame:
        """Return the winners' scores on the sweep's `transfer` problems. `tuned_*` say where they won."""
        return self.frames.frame(transfer_table(self, self.criterion(metric, by), where))

    def sensitivity(
        self, metric: str | None = None, by: str | None = None, *, across: Across = None, **where: Any
    ) -> pd.DataFrame:
        """Return a row for each parameter that varies: its good range, and how much it matters."""
        score = self.criterion(metric, by)
        score.metric.check_chooses()
        has_names = any(
            each.choices and len(pool.axes[each.name]) > 1
            for pool in pools_of(self.sweep)
            for each in pool.parameters
        )

        def table(pool: Pool) -> pa.Table:
            rows = sensitivities(self.ranking(pool, score), self.start_score(pool, score.metric))
            return self.frames.sensitivity_table(pool, measures.sensitivity_columns(rows, has_names))

        return self.frames.sensitivity_frame(self._joined(self.pools_to_rank(where, score, across), table))

    def curves(
        self,
        holdout: bool = False,
        metric: str | None = None,
        by: str | None = None,
        *,
        across: Across = None,
        **where: Any,
    ) -> pd.DataFrame:
        """Return each metric by `seed` and `step`, for the best matching configuration on each problem."""
        rows = partial(measures.curve_rows, metrics=self.sweep.metrics)
        shown = self._shown_runs(holdout, self.criterion(metric, by), across, where)
        return self._runs_frame(rows, [curve_column(each) for each in self.sweep.metrics], *shown)

    def weights(
        self,
        holdout: bool = False,
        metric: str | None = None,
        by: str | None = None,
        *,
        across: Across = None,
        **where: Any,
    ) -> pd.DataFrame:
        """Return final weights by `seed` and `feature`, for the best matching configuration."""
        singles, seeds = self._shown_runs(holdout, self.criterion(metric, by), across, where)
        widths = (single.problem.width for single in singles)
        if (count := len(seeds) * sum(each for each in widths if each > MAX_FEATURES)) > MAX_WEIGHT_ROWS:
            raise InputError(
                f"These weights would fill {count:,} rows, and the limit is {MAX_WEIGHT_ROWS:,}. "
                f"Ask for fewer at a time, with filters such as learner and seed={seeds[0]}."
            )
        return self._runs_frame(measures.weight_rows, ["weights"], singles, seeds)

    def diagnose(self, **where: Any) -> "Diagnosis":
        """Replay the first matching cell that diverged, to find the step and the value that went wrong."""
        from gtdsweep.analysis.diagnosing import diagnose_cell

        return diagnose_cell(self, where)

    def sql(self, query: str) -> pd.DataFrame:
        """Run DuckDB's SQL over the views `cells` and `configs`, which offer `lambda` as `lambda_` too."""
        from gtdsweep.analysis.sql import may_read_areas, names_areas, run_query

        if names_areas(query):
            self.areas.find_where_possible(self)
        elif may_read_areas(query):
            self.areas.find_if_quick(self, self.sweep.groups)
        configs = partial(self._config_table, self.pools({}), self.sweep.select)
        return to_frame(run_query(query, {"cells": partial(self.cell_table, {}, False), "configs": configs}))

    def cell_table(self, where: Mapping[str, Any], replays: bool = True) -> pa.Table:
        """Return `cells` as an Arrow table, which takes less memory."""
        also = ("seed", "diverged")
        wanted = Filter(where, [*self.frames.columns, *also])
        seeds = np.array([wanted.accepts("seed", seed) for seed in self.sweep.seeds])

        def table(group: Group) -> pa.Table:
            cells = self.group_cells(group)
            outcomes = np.where(
                cells.diverged, wanted.accepts("diverged", True), wanted.accepts("diverged", False)
            )
            return self.frames.table(group, *measures.cell_columns(cells, cells.done & outcomes & seeds))

        groups = self.groups(where, also)
        if replays:
            self.areas.find_if_quick(self, groups)
        return pa.concat_tables(map(table, groups)) if groups else table(self.sweep.groups[0]).slice(0, 0)

    def _config_table(self, pools: list[Pool], score: Score) -> pa.Table:
        columns = list(dict.fromkeys([*self.sweep.score_columns, score.column]))
        return self._table(
            pools,
            lambda pool: measures.config_columns(self.pooled_cells(pool, columns), columns, score.column),
        )

    def pools_to_rank(self, where: Mapping[str, Any], score: Score, across: Across) -> list[Pool]:
        """Return the matching pools, and warn if a score or a pooling that is not the sweep's may mislead."""
        score.metric.check_chooses()
        pools, is_repooled = self.pools(where, across=across), self.across(across) != self.sweep.across
        if is_repooled:
            check_pools(pools, score.metric)
        if self.sweep.halving and (is_repooled or score != self.sweep.select):
            warn(
                "Halving followed the sweep's own `select`, so it may have stopped the configuration that is "
                "best by this one. To search by it, change `select` and submit again."
            )
        return pools

    def _shown_runs(
        self, holdout: bool, score: Score, across: Across, where: dict[str, Any]
    ) -> tuple[list[Group], list[int]]:
        wanted = Filter(where, [*self.frames.columns, "seed"])
        offered = self.sweep.holdout_seeds if holdout else self.sweep.seeds
        if not (seeds := [seed for seed in offered if wanted.accepts("seed", seed)]):
            raise InputError(f"The sweep has no such {'held-out' if holdout else 'tuning'} seeds.")
        return self.winning_groups(where, score, across, ["seed"]), seeds

    def winning_groups(
        self, where: Mapping[str, Any], score: Score, across: Across = None, also: Sequence[str] = ()
    ) -> list[Group]:
        """Return each matching winner on each of its problems, as a group with that one configuration.

        A lone configuration is returned even if it diverged. The caller deals with the columns in `also`.
        """
        self.pools_to_rank({}, self.chooser(score), across)  # for its warnings
        pools = self.pools(where, also, across)
        singles = [pool if pool.size == 1 else self.winner(pool, score) for pool in pools]
        if not (found := [group for single in singles if single for group in single.groups]):
            raise InputError("There is no winner to show: nothing matches, or every configuration diverged.")
        if lost := dict.fromkeys(pool.label for pool, one in zip(pools, singles, strict=True) if not one):
            warn(f"There are no rows for {', '.join(lost)} on a problem where it has no winner.")
        return found

    def _runs_frame(
        self,
        rows: Callable[[Cells], measures.Part],
        columns: list[str],
        singles: list[Group],
        seeds: list[int],
    ) -> pd.DataFrame:
        tables = (self.frames.table(each, *rows(self.group_runs(each, seeds, columns))) for each in singles)
        return self.frames.frame(pa.concat_tables(tables))

    def _table(self, pools: list[Pool], part: Callable[[Pool], measures.Part]) -> pa.Table:
        return self._joined(pools, lambda pool: self.frames.table(pool, *part(pool)))

    def _joined(self, pools: list[Pool], table: Callable[[Pool], pa.Table]) -> pa.Table:
        """With no pools, the table is empty but has its columns."""
        return pa.concat_tables(map(table, pools or pools_of(self.sweep)[:1])).slice(0, None if pools else 0)
