"""Running a task's cells."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from gtdsweep.core.columns import Rows
from gtdsweep.core.scores import SUMMARIES, Score, curve_column, summary_weights
from gtdsweep.learners.engines.batch import Batch
from gtdsweep.learners.engines.choice import split_batches, start_batch
from gtdsweep.learners.engines.weights import DenseWeights, Weights
from gtdsweep.worker.samples import samples
from gtdsweep.worker.scoring import Scorer
from gtdsweep.worker.shifts import Shifts
from gtdsweep.worker.task import Task


def run_task(task: Task) -> Rows:
    """Return a row for each cell, seed by seed: its parameters, `seed`, `diverged_at` (or 0) and scores.

    With `keep_curves` there are also each metric's curve and the final `weights`, which have a second axis.
    """
    problem, outcomes = task.problem.problem, _Outcomes(task)
    sparse, theta0, scorers = problem.active is not None, problem.theta0, _by_scorer(task)
    for part in split_batches(task.learner, task.parameters, problem.n_features, task.engine, sparse=sparse):
        parameters = {name: values[part] for name, values in task.parameters.items()}
        start = partial(
            start_batch,
            task.learner,
            parameters,
            theta0,
            task.engine,
            sparse=sparse,
            steps=task.checkpoints[-1],
        )
        for scorer, rows in scorers:
            while len(rows):
                batch = start(streams=len(rows))
                taken, rows = rows[: batch.streams], rows[batch.streams :]
                cells = (taken[:, None] * task.configs + part).ravel()
                outcomes.follow(batch, _at_checkpoints(task, batch, taken), scorer, cells)
    return outcomes.rows()


class _Outcomes:
    """The scores of a task's cells, which are numbered seed by seed."""

    def __init__(self, task: Task) -> None:
        self._task, prepared = task, task.problem
        self._steps = sorted({0, *task.checkpoints})
        self._weights = np.array(summary_weights(task.checkpoints), dtype=float)
        metrics, kept = len(prepared.measures), task.cells * task.keep_curves
        self._diverged_at = np.zeros(task.cells, dtype=np.int64)
        self._totals = np.full((len(SUMMARIES), metrics, task.cells), np.inf)
        self._curves = np.full((metrics, kept, len(self._steps)), np.inf)
        self._final_weights = np.full((kept, prepared.problem.n_features), np.nan)
        self._shifts = Shifts(task, self._weights)

    def follow(self, batch: Batch, checkpoints: Iterator[Weights], scorer: Scorer, cells: np.ndarray) -> None:
        """Score a batch at each checkpoint after step 0, and drop its cells as they diverge."""
        task, weights = self._task, self._weights[:, :, None, None]
        start = scorer(first := DenseWeights(task.problem.problem.theta0[None]))[1]
        self._shifts.add(0, cells, first)
        sums = np.repeat(weights[:, 0] * start, len(cells), axis=-1)  # like `cells`, in the batch's order
        if task.keep_curves:
            self._curves[:, cells, 0] = start
        for index, theta in enumerate(checkpoints, 1):
            sizes, errors = scorer(theta)
            self._shifts.add(index, cells, theta)
            with np.errstate(all="ignore"):  # the cells whose errors overflow are dropped below
                sums += weights[:, index] * errors
            is_sound = sizes <= task.problem.divergence_limit
            sound = slice(None) if (are_all_sound := is_sound.all()) else is_sound
            if task.keep_curves:
                self._curves[:, cells[sound], index] = errors[:, sound]
            if index == len(self._steps) - 1:
                self._totals[..., cells[sound]] = sums[..., sound]
                if task.keep_curves:
                    self._final_weights[cells[sound]] = theta.whole()[sound]
            if not are_all_sound:
                self._diverged_at[cells[~is_sound]] = self._steps[index]
                order = batch.drop(~is_sound)
                sums, cells = sums[..., order], cells[order]

    def rows(self) -> Rows:
        task = self._task
        rows = {name: np.tile(values, len(task.seeds)) for name, values in task.parameters.items()}
        rows["seed"] = np.repeat(np.array(task.seeds), task.configs)
        rows["diverged_at"] = self._diverged_at
        for i, metric in enumerate(task.problem.measures):
            for by, totals, weights in zip(SUMMARIES, self._totals, self._weights, strict=True):
                rows[Score(metric, by).column] = totals[i] / weights.sum()
            if task.keep_curves:
                rows[curve_column(metric)] = self._curves[i, :, -len(task.checkpoints) :]
        return rows | self._shifts.columns() | ({"weights": self._final_weights} if task.keep_curves else {})


def _by_scorer(task: Task) -> list[tuple[Scorer, np.ndarray]]:
    """Return each scorer with the places of its seeds. Other data may score the held-out seeds."""
    measures = [task.problem.measures_on(seed) for seed in task.seeds]
    return [
        (Scorer(list(alike.values())), np.flatnonzero([each is alike for each in measures]))
        for alike in {id(each): each for each in measures}.values()
    ]


def _at_checkpoints(task: Task, batch: Batch, places: np.ndarray) -> Iterator[Weights]:
    """Yield the batch's weights at each checkpoint after step 0, for as long as any of its cells runs."""
    checkpoints, seeds = np.array(task.checkpoints), tuple(task.seeds[place] for place in places)
    for chunk in samples(task, seeds):
        batch.feed(chunk)
        position, length = 0, len(chunk) // len(seeds)
        for stop in checkpoints[(checkpoints > 0) & (checkpoints <= length)].tolist():
            yield batch.checkpoint(position, stop)
            if len(batch.cells) == 0:
                return
            position = stop
        if position < length:
            batch.learn(position, length)
        checkpoints -= length
