"""Running the cells of a prediction task."""

from collections.abc import Iterable, Iterator
from itertools import count
from weakref import WeakKeyDictionary

import numpy as np

from gtdsweep.core.columns import Rows
from gtdsweep.core.scores import AREA, AT_CHECKPOINTS, SUMMARIES, Score, curve_column, summary_weights
from gtdsweep.core.transitions import Transitions
from gtdsweep.learners.engines.batch import Batch
from gtdsweep.learners.engines.weights import DenseWeights, Weights
from gtdsweep.sweep.registry import PreparedProblem
from gtdsweep.worker.areas import Areas, first_share
from gtdsweep.worker.experiment import Task
from gtdsweep.worker.scoring import Scorer
from gtdsweep.worker.shifts import Shifts

# The next task on the same problem and seeds, for another learner, draws no samples.
_Wanted = tuple[int, tuple[int, ...], bool, bool]
_Kept = dict[_Wanted, list[Transitions]]
_latest: WeakKeyDictionary[PreparedProblem, tuple[tuple[int, ...], _Kept]] = WeakKeyDictionary()


def run_cells(task: Task) -> Rows:
    problem, outcomes, scorers = task.experiment.problem.problem, _Outcomes(task), _by_scorer(task)
    sparse = problem.active is not None
    for part in task.experiment.learner.split(task.parameters, problem.n_features, sparse=sparse):
        for scorer, rows in scorers:
            while len(rows):
                batch = _start(task, part, len(rows))
                taken, rows = rows[: batch.streams], rows[batch.streams :]
                cells = taken[:, None] * task.configs + part
                chunks = _samples(task, tuple(task.seeds[place] for place in taken))
                outcomes.follow(batch, chunks, scorer, cells.ravel())
                for of_one_seed in cells if task.experiment.scores_area else ():
                    outcomes.refine_areas(scorer, of_one_seed)
    return outcomes.rows()


class _Outcomes:
    """The scores of a task's cells, which are numbered seed by seed."""

    def __init__(self, task: Task) -> None:
        self._task, prepared = task, task.experiment.problem
        self._steps = sorted({0, *task.experiment.checkpoints})
        self._weights = np.array(summary_weights(task.experiment.checkpoints), dtype=float)
        metrics, kept = len(prepared.measures), task.cells * task.keep_curves
        self._first = DenseWeights(prepared.problem.theta0[None])
        self._diverged_at = np.zeros(task.cells, dtype=np.int64)
        self._totals = np.full((len(AT_CHECKPOINTS), metrics, task.cells), np.inf)
        self._areas = np.full((metrics, task.cells), np.inf)
        self._are_rough = np.zeros((metrics, task.cells), dtype=bool)
        self._curves = np.full((metrics, kept, len(self._steps)), np.inf)
        self._final_weights = np.full((kept, prepared.problem.n_features), np.nan)
        self._shifts = Shifts(task, self._weights)

    def follow(self, batch: Batch, chunks: Iterable[Transitions], scorer: Scorer, cells: np.ndarray) -> None:
        """Score a batch at each checkpoint after step 0, and drop its cells as they diverge."""
        task, counted = self._task, self._weights[:, :, None, None] > 0
        start = scorer.errors(self._first)
        self._shifts.add(0, cells, self._first)
        sums = np.zeros((len(counted), len(start), len(cells)))  # like `cells`, in the batch's order
        np.add(sums, start, out=sums, where=counted[:, 0])
        areas = self._start_areas(batch, scorer, start, cells) if task.experiment.scores_area else None
        if task.keep_curves:
            self._curves[:, cells, 0] = start
        for index, theta in enumerate(_at_checkpoints(batch, chunks, self._steps[1:], areas), 1):
            sizes, errors = scorer(theta)
            self._shifts.add(index, cells, theta)
            with np.errstate(all="ignore"):  # the cells whose errors overflow are dropped below
                np.add(sums, errors, out=sums, where=counted[:, index])
            is_sound = sizes <= task.experiment.problem.divergence_limit
            sound = slice(None) if (are_all_sound := is_sound.all()) else is_sound
            if task.keep_curves:
                self._curves[:, cells[sound], index] = errors[:, sound]
            if index == len(self._steps) - 1:
                self._totals[..., cells[sound]] = sums[..., sound]
                if areas:
                    self._areas[:, cells[sound]] = areas.means()[:, sound]
                    self._are_rough[:, cells[sound]] = areas.are_rough(task.experiment.problem.metrics)[
                        :, sound
                    ]
                if task.keep_curves:
                    self._final_weights[cells[sound]] = theta.whole()[sound]
            if not are_all_sound:
                self._diverged_at[cells[~is_sound]] = self._steps[index]
                order = batch.drop(~is_sound)
                sums, cells = sums[..., order], cells[order]
                if areas:
                    areas.reorder(order)

    def _start_areas(self, batch: Batch, scorer: Scorer, start: np.ndarray, cells: np.ndarray) -> Areas:
        def watch(shares: np.ndarray, theta: Weights) -> None:
            self._shifts.add_to_area(cells[batch.cells], shares, theta)

        last = self._steps[-1]
        self._shifts.add_to_area(cells, np.array([first_share(last)]), self._first)
        return Areas(batch, scorer, start, last, watch=watch if self._shifts.metrics else None)

    def refine_areas(self, scorer: Scorer, cells: np.ndarray) -> None:
        """Run those of one seed's cells again whose areas are rough, and score more steps each time."""
        task, levels = self._task, count(1)
        while len(cells := cells[self._are_rough[:, cells].any(axis=0)]):
            batch = _start(task, cells % task.configs, streams=1)
            areas = Areas(batch, scorer, scorer.errors(self._first), self._steps[-1], next(levels))
            chunks = _fresh_samples(task, (task.seeds[cells[0] // task.configs],))
            next(_at_checkpoints(batch, chunks, self._steps[-1:], areas))
            # A smooth metric keeps its area, which must not depend on the other metrics.
            self._areas[:, cells] = np.where(self._are_rough[:, cells], areas.means(), self._areas[:, cells])
            self._are_rough[:, cells] &= areas.are_rough(task.experiment.problem.metrics)

    def rows(self) -> Rows:
        task = self._task
        rows = {"diverged_at": self._diverged_at}
        scores = dict(
            zip(AT_CHECKPOINTS, self._totals / self._weights.sum(axis=1)[:, None, None], strict=True)
        )
        scores |= {AREA: self._areas} if task.experiment.scores_area else {}
        for i, metric in enumerate(task.experiment.problem.metrics):
            rows |= {
                Score(metric, by).column: metric.or_worst(scores[by][i]) for by in SUMMARIES if by in scores
            }
            if task.keep_curves:
                rows[curve_column(metric)] = metric.or_worst(
                    self._curves[i, :, -len(task.experiment.checkpoints) :]
                )
        return rows | self._shifts.columns() | ({"weights": self._final_weights} if task.keep_curves else {})


def _start(task: Task, configs: np.ndarray, streams: int) -> Batch:
    problem, steps = task.experiment.problem.problem, task.experiment.checkpoints[-1]
    parameters, sparse = {name: x[configs] for name, x in task.parameters.items()}, problem.active is not None
    return task.experiment.learner.start(
        parameters, problem.theta0, sparse=sparse, streams=streams, steps=steps
    )


def _by_scorer(task: Task) -> list[tuple[Scorer, np.ndarray]]:
    """Return each scorer with the places of its seeds. Other data may score the held-out seeds."""
    measures = [task.experiment.problem.measures_on(seed) for seed in task.seeds]
    return [
        (Scorer(list(alike.values())), np.flatnonzero([each is alike for each in measures]))
        for alike in {id(each): each for each in measures}.values()
    ]


def _at_checkpoints(
    batch: Batch, chunks: Iterable[Transitions], steps: list[int], areas: Areas | None
) -> Iterator[Weights]:
    """Yield the batch's weights at these steps, for as long as any of its cells runs."""
    checkpoints, origin = np.array(steps), 0
    for chunk in chunks:
        batch.feed(chunk)
        position, length, ahead = 0, len(chunk) // batch.streams, checkpoints - origin
        for stop in ahead[(ahead > 0) & (ahead <= length)].tolist():
            yield batch.checkpoint(areas.advance(origin, position, stop) if areas else position, stop)
            if len(batch.cells) == 0:
                return
            position = stop
        position = areas.advance(origin, position, length) if areas else position
        if position < length:
            batch.learn(position, length)
        origin += length


def _samples(task: Task, seeds: tuple[int, ...]) -> Iterable[Transitions]:
    """Return the chunks of some of a task's seeds, side by side."""
    wanted, chunks = _wanted(task, seeds), _fresh_samples(task, seeds)
    if not task.shares_samples:
        _latest.clear()
        return chunks
    if _latest.get(task.experiment.problem, ((), {}))[0] != task.seeds:
        _latest.clear()
        _latest[task.experiment.problem] = task.seeds, {}
    kept = _latest[task.experiment.problem][1]
    if wanted not in kept:
        if not set(seeds).isdisjoint(seed for _, others, _, _ in kept for seed in others):
            kept.clear()  # a seed is held once
        kept[wanted] = list(chunks)
    return kept[wanted]


def _fresh_samples(task: Task, seeds: tuple[int, ...]) -> Iterable[Transitions]:
    """They are drawn only as they are read, and leave what is kept for the next task as it is."""
    return task.experiment.problem.problem.replaying(task.recordings).streams(*_wanted(task, seeds))


def _wanted(task: Task, seeds: tuple[int, ...]) -> _Wanted:
    probabilities = task.shares_samples or task.experiment.learner.takes_probabilities
    return (
        task.experiment.checkpoints[-1],
        seeds,
        task.experiment.learner.learner.double_sampling,
        probabilities,
    )
