"""The cells that the store lacks, cut into tasks."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np

from gtdsweep.core.columns import run_columns
from gtdsweep.learners.engines.choice import choose_engine
from gtdsweep.run.recordings import Key, Recordings, most_seeds
from gtdsweep.store.record import Record
from gtdsweep.sweep.materials import Materials
from gtdsweep.sweep.model import Group, ProblemSpec, Sweep
from gtdsweep.tuning.tuner import Missing
from gtdsweep.worker.cost import Work, dense_shares, keeps_area, work_of
from gtdsweep.worker.task import Task

_TASK_SECONDS = 1.0
_LONGEST_TASK_SECONDS = 10.0
_SHORTEST_TASK_SECONDS = 0.05
_OVERHEAD_SHARE = 0.01  # of a task, for sampling; it grows severalfold as cells diverge
# These bound the size of a task's result.
_MOST_CELLS = 100_000
_MOST_CURVE_VALUES = 2_000_000
_MOST_SHARED_VALUES = 3 * 2**22  # of the samples that a worker keeps for the next task


@dataclass(frozen=True, eq=False)
class Gap:
    """These configurations of a group are missing on these seeds."""

    group: Group
    configs: np.ndarray
    seeds: tuple[int, ...]

    @property
    def cells(self) -> int:
        return len(self.configs) * len(self.seeds)

    @property
    def keep_curves(self) -> bool:
        """A lone configuration is a winner. If its tuning cells did not keep curves, they would run twice."""
        return self.group.size == 1


def gaps_in(missing: Missing) -> list[Gap]:
    """Seeds that lack the same configurations make one gap."""
    alike: dict[bytes, list[int]] = {}
    for column in np.flatnonzero(missing.mask.any(axis=0)).tolist():
        alike.setdefault(np.packbits(missing.mask[:, column]).tobytes(), []).append(column)
    return [
        Gap(
            missing.group,
            np.flatnonzero(missing.mask[:, columns[0]]),
            tuple(missing.seeds[i] for i in columns),
        )
        for columns in alike.values()
    ]


def missing_runs(record: Record, sweep: Sweep, wanted: Iterable[tuple[Group, Sequence[int]]]) -> list[Gap]:
    """Return the gaps among runs of single configurations, kept in full. One wanted twice runs once."""
    unique: dict[str, tuple[Group, set[int]]] = {}
    for single, seeds in wanted:
        unique.setdefault(f"{single.key}{sorted(single.axes.items())}", (single, set()))[1].update(seeds)
    gaps: list[Gap] = []
    for single, all_seeds in unique.values():
        seeds = tuple(sorted(all_seeds))
        runs = record.read(
            "curves", single, seeds, [*sweep.required_columns, *run_columns(sweep.metrics)], []
        )
        gaps += gaps_in(Missing(single, seeds, ~runs.done))
    return gaps


def run_length(group: Group, metric_count: int) -> int:
    """Count the numbers in one run's curves and weights."""
    return len(group.problem.checkpoints) * metric_count + group.problem.width


class Planner:
    """Makes tasks lazily, holding one problem in memory at a time."""

    def __init__(self, sweep: Sweep, materials: Materials, engine: str, cells_per_task: int | None) -> None:
        self._materials, self._metric_count = materials, len(sweep.metrics)
        self._cells_per_task, self.recordings = cells_per_task, Recordings(sweep, materials)
        self._work = WeakKeyDictionary[Gap, Work]()
        learners = dict.fromkeys(group.learner for group in sweep.groups)
        self._engines = {spec: choose_engine(materials.learner(spec), engine) for spec in learners}
        self.scores_area = keeps_area(sweep, self._work_of)

    def work(self, gap: Gap) -> Work:
        if gap not in self._work:
            self._work[gap] = self._work_of(gap.group, gap.configs, self.scores_area)
        return self._work[gap]

    def _work_of(self, group: Group, configs: np.ndarray, scores_area: bool) -> Work:
        learner, engine = self._materials.learner(group.learner), self._engines[group.learner]
        return work_of(group, configs, learner, engine, self._metric_count, scores_area)

    def dense_shares(self, group: Group) -> dict[str, float]:
        return dense_shares(group, self._materials.learner(group.learner), self._engines[group.learner])

    def seconds(self, gap: Gap) -> float:
        """Estimate its time on one core, if no cell diverges."""
        return len(gap.seeds) * self.work(gap).seconds(len(gap.configs))

    def unrecorded(self, gaps: list[Gap]) -> dict[Key, ProblemSpec]:
        return self.recordings.missing((gap.group.problem, gap.seeds) for gap in gaps)

    def tasks(self, gaps: list[Gap], cpus: int) -> Iterator[tuple[Gap, Task]]:
        """Tasks that learn from the same samples come one after another."""
        fair_share = max(_SHORTEST_TASK_SECONDS, sum(map(self.seconds, gaps)) / (4 * cpus))
        rivals: dict[object, list[Gap]] = {}
        for gap in gaps:
            rivals.setdefault(
                (gap.group.problem.identity, repr(gap.group.problem.columns), gap.seeds), []
            ).append(gap)
        for alike in rivals.values():
            shared = _shared_seeds(alike[0].group.problem) if len(alike) > 1 else 0
            by_seeds: dict[int, list[tuple[Gap, list[np.ndarray]]]] = {}
            for gap in alike:
                batches, most = self._shape(gap, fair_share)
                most = min(most, self._most_seeds(gap))
                if shared and most < len(gap.seeds):
                    most = 1 << (most.bit_length() - 1)  # so that more gaps agree
                by_seeds.setdefault(min(most, shared or most, len(gap.seeds)), []).append((gap, batches))
            for count, some in by_seeds.items():
                for first in range(0, len(alike[0].seeds), count):
                    for gap, batches in some:
                        seeds = gap.seeds[first : first + count]
                        yield from self._tasks_on(gap, batches, seeds, bool(shared) and len(some) > 1)

    def _tasks_on(
        self, gap: Gap, batches: list[np.ndarray], seeds: tuple[int, ...], shares_samples: bool
    ) -> Iterator[tuple[Gap, Task]]:
        group, spec = gap.group, gap.group.problem
        learner, engine = self._materials.learner(group.learner), self._engines[group.learner]
        problem, recorded = self._materials.problem(spec.on_seed(seeds[0])), self.recordings.of(spec, seeds)
        for values in map(group.configurations.values, batches):
            yield (
                gap,
                Task(
                    problem,
                    learner,
                    engine,
                    values,
                    seeds,
                    spec.checkpoints,
                    gap.keep_curves,
                    recorded,
                    shares_samples,
                    self.scores_area,
                ),
            )

    def _shape(self, gap: Gap, fair_share: float) -> tuple[list[np.ndarray], int]:
        """Return the configurations of each batch, and how many seeds a task takes."""
        work, most = self.work(gap), self._cells_per_task or _MOST_CELLS
        efficient = min(max(_TASK_SECONDS, work.batch / _OVERHEAD_SHARE), _LONGEST_TASK_SECONDS)
        seconds = math.inf if self._cells_per_task else max(min(efficient, fair_share), work.batch)
        if work.bundles:
            batches = [gap.configs[rows] for rows in _packed(work, seconds, most)]
        else:
            count = math.ceil(len(gap.configs) / math.ceil(min(seconds / work.cell, most)))
            # Every batch gets its share of the large step sizes, which diverge and finish early.
            batches = [gap.configs[first::count] for first in range(count)]
        seeds = most // max(map(len, batches))
        if not self._cells_per_task:
            one_seed = work.batch + (work.seconds(len(gap.configs)) - work.batch) / len(batches)
            seeds = min(seeds, max(1, int(min(_TASK_SECONDS, fair_share) / one_seed)))
        return batches, seeds

    def _most_seeds(self, gap: Gap) -> int:
        if gap.group.problem.per_seed:  # a task has one problem
            return 1
        length = run_length(gap.group, self._metric_count) if gap.keep_curves else 1
        return min(max(1, _MOST_CURVE_VALUES // length), most_seeds(gap.group.problem) or len(gap.seeds))


def _shared_seeds(problem: ProblemSpec) -> int:
    """Return how many seeds' samples a worker can keep. It is a power of 2, or 0."""
    step_values = 3 * (problem.width if problem.active is None else 2 * problem.active) + 4
    return 1 << (_MOST_SHARED_VALUES // (problem.checkpoints[-1] * step_values)).bit_length() >> 1


def _packed(work: Work, seconds: float, most: int) -> Iterator[np.ndarray]:
    """Fill batches with whole bundles, in their order. Only one of more than `most` rows is cut."""
    held: list[np.ndarray] = []
    cells, spent = 0, 0.0
    for bundle, shared in zip(work.bundles, work.learning + work.solving, strict=True):
        for rows in np.array_split(bundle.rows, math.ceil(len(bundle.rows) / most)):
            cost = shared + work.cell * len(rows)
            if held and (cells + len(rows) > most or spent + cost > seconds):
                yield np.concatenate(held)
                held, cells, spent = [], 0, 0.0
            held.append(rows)
            cells, spent = cells + len(rows), spent + cost
    yield np.concatenate(held)
