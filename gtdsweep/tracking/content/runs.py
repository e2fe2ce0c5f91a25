"""The runs that show a stored sweep."""

import math
from collections.abc import Iterable, Iterator, Mapping
from functools import cache, partial
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from gtdsweep.analysis.best import best_rows
from gtdsweep.analysis.query import config_columns
from gtdsweep.analysis.stored import StoredSweep
from gtdsweep.core.scores import curve_column
from gtdsweep.core.spelling import SYMBOLS
from gtdsweep.core.values import Setting
from gtdsweep.learners.schemes import SCHEME_PARAMETERS
from gtdsweep.store import migration
from gtdsweep.store.cells import Cells
from gtdsweep.sweep.model import Group, outdated_remark
from gtdsweep.sweep.pools import Pool, pools_of
from gtdsweep.tracking.content import names
from gtdsweep.tracking.content.artifacts import Artifacts
from gtdsweep.tracking.content.shown_run import LONGEST_NAME, ShownRun
from gtdsweep.tuning.ranking import Ranking, read_pool
from gtdsweep.version import FORMAT

_CURVE_POINTS = 200
_LONGEST_PARAMETER = 6000
# Keys have always held these parameters, and a user's own, even at their defaults. Never add to them.
_ALWAYS_IN_KEY = ("alpha", "kappa", "eta", "nu", "lambda", "decay", "average", "ridge", "beta", "epsilon")


def summary(stored: StoredSweep, level: str) -> dict[str, Any]:
    """Return what a reader needs to turn the runs back into tables."""
    sweep = stored.sweep
    schema = stored.frames.table(sweep.groups[0], None, {}).schema
    return {
        "format": FORMAT,
        "level": level,
        "metrics": [metric.name for metric in sweep.metrics],
        "facts": sweep.model_dump(mode="json", include={"metrics"})["metrics"],
        "select": [sweep.select.metric.name, sweep.select.by],
        "summaries": sweep.required_summaries,
        "across": sweep.across,
        "tune": [name for name in schema.names if name in sweep.tune],
        "columns": {column.name: str(column.type) for column in schema},
        "choices": {p.name: p.choices for pool in pools_of(sweep) for p in pool.parameters if p.choices},
    }


def sweep_runs(stored: StoredSweep, level: str) -> Iterator[ShownRun]:
    groups = stored.sweep.groups
    columns = [group.problem.columns for group in groups]
    varying = [
        name for name in stored.frames.problem_columns if len({c[name] for c in columns if name in c}) > 1
    ]
    artifacts = Artifacts(stored)
    for index, pool in enumerate(pools_of(stored.sweep)):
        yield from _PoolRuns(stored, pool, varying, artifacts).at(level, index)


class _Spelling(NamedTuple):
    """A parameter's value, as a run shows it and as it goes into the run's key and name."""

    name: str
    text: str
    in_key: str
    in_name: str


class _PoolRuns:
    """A run for the pool (which is one group unless problems are pooled), and runs for what is in it."""

    def __init__(self, stored: StoredSweep, pool: Pool, varying: list[str], artifacts: Artifacts) -> None:
        self._stored, self._pool, self._artifacts = stored, pool, artifacts
        self._sweep, self._varying = stored.sweep, varying
        # Groups that hold the same cells under different names share their `key`.
        groups = ((migration.tracked_key(stored.sweep, g), g.label, g.problem.env) for g in pool.groups)
        self._id = names.digest(*chain(*groups))[:16]
        self._cells = stored.pooled_cells(pool, self._sweep.required_columns)
        self._ranking = Ranking(self._cells, self._sweep.select)
        # The pool's run has every column. The others repeat only those that tell groups apart.
        self._columns = self._texts_of(pool)
        self._outdated = _texts({names.OUTDATED: outdated_remark(pool.groups)})
        self._shared, self._title = self._telling(self._columns)

    def _texts_of(self, owner: Pool | Group) -> dict[str, str]:
        return {name: self._text(name, value) for name, value in owner.columns.items() if value is not None}

    def _text(self, column: str, value: Setting) -> str:
        return str(self._stored.frames.scalar(column, value).as_py())[:_LONGEST_PARAMETER]

    def _spelled(self, name: str, stored: float) -> _Spelling:
        pool, parameter = self._pool, self._pool.parameter(name)
        value = parameter.shown(stored)  # None for a tuned option that is null
        text = "" if value is None else self._text(name, value) if name in self._sweep.tune else str(value)
        if name in pool.tuned_names:
            key = f"{name}={text}"
        elif name in _ALWAYS_IN_KEY or not (pool.learner.built_in or parameter in SCHEME_PARAMETERS.values()):
            key = text
        elif stored == parameter.stored_default:  # so a learner may gain a parameter, and keep its runs
            key = ""
        else:
            key = f"{migration.tracked_name(pool.learner, name)}={text}"
        words = f" {SYMBOLS.get(name, name)}={text.removesuffix('.0')}"
        return _Spelling(name, text, key, words if text and len(pool.axes[name]) > 1 else "")

    def _telling(self, columns: dict[str, str]) -> tuple[dict[str, str], str]:
        """Return the columns that tell groups apart, and a title made of them."""
        shown = [name for name in self._varying if name in columns]
        details = (columns[name] if name == "env" else f"{name}={columns[name]}" for name in shown)
        shared = {name: columns[name] for name in ("env", *shown, "learner", "label") if name in columns}
        return shared, " ".join([self._pool.label, *details])

    def at(self, level: str, index: int) -> Iterator[ShownRun]:
        order = self._ranking.order[: names.LEADERS if level == "best" else None]
        table = self._stored.frames.table(self._pool, *best_rows(self._stored, self._ranking, top=1))
        best = table.to_pylist()[0] if len(table) else {}  # there is no row if no cell has run
        yield self._pool_run(index, best)
        parts = zip(self._pool.groups, self._pool.spans, strict=True)
        every_cell = [(self._stored.group_cells(group), span) for group, span in parts if level == "cells"]
        for run, config in zip(self._config_runs(order), order.tolist(), strict=True):
            # Cells come first, as they copy the configuration's run before it gains a winner's extras.
            for cells, span in every_cell:
                if span.start <= config < span.stop:
                    yield from self._cell_runs(run, cells, config - span.start)
            yield self._crowned(run, config, best) if config == self._ranking.winner else run

    def _pool_run(self, index: int, best: dict[str, Any]) -> ShownRun:
        cells = sum(done.sum() for done in self._cells.done_by_group)
        metrics = {"cells": cells, "diverged": self._ranking.diverged.sum()}
        metrics |= {name: best.get(column) for name, column in names.GROUP_METRICS.items()}
        metrics |= {"problems": len(self._pool.problems)} if self._pool.across else {}
        return ShownRun(
            self._key(),
            0,
            self._tags("group", self._title)
            | _texts({names.INDEX: str(index), names.NOTE: best.get("note")}),
            self._columns,
            _finite(metrics.items()),
            artifacts=partial(self._artifacts.write_pool, self._pool, index),
            artifact_version=self._artifacts.cells_version,
        )

    def _config_runs(self, order: np.ndarray) -> Iterator[ShownRun]:
        columns = self._sweep.required_columns
        configs, summary = config_columns(self._cells, columns, self._sweep.select.column)
        rows = np.searchsorted(np.asarray(configs), order)
        measured = {name: summary[name][rows] for name in ("score", "stderr", "seeds", "diverged", *columns)}
        chosen, unlike = self._pool.configurations.values(order), self._pool.unlike_parameters
        spelled = cache(self._spelled)
        settings = zip(
            *(map(partial(spelled, name), chosen[name].tolist()) for name in self._pool.axes), strict=True
        )
        for rank, (own, scores) in enumerate(
            zip(settings, np.column_stack([*measured.values()]), strict=True), 1
        ):
            yield ShownRun(
                self._key(*(each.in_key for each in own if each.in_key)),
                rank,
                self._tags("config", self._title + "".join(each.in_name for each in own)),
                self._shared
                | {each.name: each.text for each in own if each.text and each.name not in unlike},
                _finite(zip(measured, scores.tolist(), strict=True)),
            )

    def _cell_runs(self, parent: ShownRun, cells: Cells, config: int) -> Iterator[ShownRun]:
        columns = self._texts_of(cells.group) if self._pool.across else {}
        own = {name: columns[name] for name in self._pool.across if name in columns}
        constants = {name: str(cells.group.axes[name][0]) for name in self._pool.unlike_parameters}
        title = parent.name + "".join(f" {name}={own[name]}" for name in self._varying if name in own)
        scores = {name: cells[name][config].tolist() for name in self._sweep.required_columns}
        steps, selected = cells.diverged_at[config].tolist(), scores[self._sweep.select.column]
        for index, (seed, step) in enumerate(zip(self._sweep.seeds, steps, strict=True)):
            if not math.isnan(selected[index]):
                measured = {name: values[index] for name, values in scores.items()}
                measured |= {"diverged": step > 0, "diverged_at": step or None}
                yield ShownRun(
                    self._key(parent.key, seed, *own.values()),
                    self._sweep.cell_count + parent.position,  # after every configuration
                    self._tags("cell", f"{title} seed={seed}"),
                    parent.params | own | constants | {"seed": str(seed)},
                    _finite(measured.items()),
                )

    def _crowned(self, run: ShownRun, config: int, best: dict[str, Any]) -> ShownRun:
        run.tags |= self._tags("config", names.STAR + run.name) | {names.WINNER: "true"}
        run.tags |= _texts({names.AT_EDGE: best["at_edge"], names.NOTE: best["note"]})
        run.metrics |= _finite((name, best[name]) for name in names.WINNER_METRICS)
        winner = self._pool.only(config)
        run.curves = self._curves(winner, self._sweep.seeds)
        held_out = self._curves(winner, self._sweep.holdout_seeds)
        run.curves |= {f"{metric}_holdout": curve for metric, curve in held_out.items()}
        if run.curves and self._artifacts.has_figure(self._pool):
            run.artifacts = partial(self._artifacts.write_figure, self._pool)
            run.artifact_version = self._artifacts.figure_version(self._pool)
        else:
            run.tags[names.NO_FIGURE] = "true"
        return run

    def _curves(self, winner: Pool, seeds: tuple[int, ...]) -> dict[str, list[tuple[int, float]]]:
        """Return each metric's mean over the seeds, at the checkpoints where it is finite."""
        if not (seeds and (steps := winner.checkpoints)):
            return {}
        columns = [*map(curve_column, self._sweep.metrics)]
        runs = read_pool(self._stored.record, "curves", winner, seeds, columns, columns)
        kept = np.linspace(0, len(steps) - 1, min(len(steps), _CURVE_POINTS)).round().astype(int)
        curves = {}
        for metric in self._sweep.metrics:
            mean = runs[curve_column(metric)][0].mean(axis=0)
            if points := [(steps[index], float(mean[index])) for index in kept if np.isfinite(mean[index])]:
                curves[metric.name] = points
        return curves

    def _key(self, *identity: object) -> str:
        return self._id[:8] + names.digest(self._id, *identity)[:16]

    def _tags(self, level: str, title: str) -> dict[str, str]:
        own = {names.LEVEL: level, names.GROUP: self._id, names.GIVEN_NAME: title[:LONGEST_NAME]}
        return own | self._outdated


def _finite(metrics: Iterable[tuple[str, Any]]) -> dict[str, float]:
    """MLflow sorts a missing metric last in both directions, whereas it would show infinity as 1.8e308."""
    return {name: float(value) for name, value in metrics if value is not None and math.isfinite(value)}


def _texts(tags: Mapping[str, str | None]) -> dict[str, str]:
    return {name: text for name, text in tags.items() if text}
