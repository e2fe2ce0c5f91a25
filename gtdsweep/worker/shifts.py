"""How far other data would move the estimated scores of runs that are kept whole."""

import numpy as np

from gtdsweep.core.columns import Rows
from gtdsweep.core.scores import CONFIDENCE, RESAMPLES, SUMMARIES, band_columns, shifts_column
from gtdsweep.learners.engines.weights import Weights
from gtdsweep.worker.task import Task

_ENDS = (1 - CONFIDENCE) / 2, (1 + CONFIDENCE) / 2


class Shifts:
    def __init__(self, task: Task, weights: np.ndarray) -> None:
        """`weights` has a row for each summary, and a column for each step that is scored."""
        self._task = task
        self._weights = np.vstack([weights / weights.sum(axis=1, keepdims=True), np.eye(1, weights.shape[1])])
        self._metrics = list(task.problem.resampled_on(0)) if task.keep_curves else []
        self._sums = np.zeros((len(self._metrics), len(self._weights), task.cells, RESAMPLES))
        self._bands = np.zeros((len(self._metrics), len(_ENDS), task.cells, weights.shape[1]))

    def add(self, index: int, cells: np.ndarray, theta: Weights) -> None:
        """Take in the weights at the step of this number. The same data scores all of `cells`."""
        seed = self._task.seeds[cells[0] // self._task.configs]
        for metric, sums, bands in zip(self._metrics, self._sums, self._bands, strict=True):
            resampled = self._task.problem.resampled_on(seed)[metric]
            shifts = resampled.shifts(theta.of(resampled.features))
            with np.errstate(all="ignore"):  # a run that diverges has no interval
                sums[:, cells] += self._weights[:, index, None, None] * shifts
                bands[:, cells, index] = np.sort(shifts)[:, [int(end * RESAMPLES) for end in _ENDS]].T

    def columns(self) -> Rows:
        columns: Rows = {}
        for metric, sums, bands in zip(self._metrics, self._sums, self._bands, strict=True):
            columns |= {
                shifts_column(metric, by): each for by, each in zip([*SUMMARIES, "start"], sums, strict=True)
            }
            columns |= dict(
                zip(band_columns(metric), bands[..., -len(self._task.checkpoints) :], strict=True)
            )
        return columns
