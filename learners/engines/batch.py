"""What the engines have in common: many configurations of one learner, fed the same samples."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

import numpy as np

from gtdsweep.core.transitions import SECOND_SAMPLE, STEP_NUMBERS, STEP_VECTORS, Transitions
from gtdsweep.learners.engines.weights import DenseWeights, Weights
from gtdsweep.learners.learner import Learner

NamedArrays = Mapping[str, np.ndarray]  # parameters with an entry for each cell, or samples for each step


def count_cells(parameters: NamedArrays) -> int:
    return len(next(iter(parameters.values())))


def is_traceless(parameters: NamedArrays) -> bool:
    return not np.any(parameters.get("lambda", 0))


def rows_alike(parameters: NamedArrays, names: Iterable[str]) -> list[np.ndarray]:
    """Group the rows that agree in the named parameters. A name that is not among them is ignored."""
    columns = np.array([parameters[name] for name in names if name in parameters])
    if not columns.size:
        return [np.arange(count_cells(parameters))] if count_cells(parameters) else []
    order = np.lexsort(columns[::-1])
    return np.split(order, 1 + np.flatnonzero(np.diff(columns[:, order]).any(axis=0)))


def sample_names(learner: Learner) -> list[str]:
    """Return what a step of this learner may hold of its sample."""
    names = (*STEP_NUMBERS, *STEP_VECTORS)
    return [name for name in names if learner.double_sampling or name not in SECOND_SAMPLE]


def scalar_rows(samples: NamedArrays, names: Sequence[str]) -> np.ndarray:
    """Return the named numbers with a row for each step, and a first row even if there is no step."""
    rows = np.empty((max(steps := samples["phi"].shape[0], 1), len(names)))
    for column, name in enumerate(names):
        rows[:steps, column] = samples[name]
    return rows


class Batch(ABC):
    """A batch takes samples a chunk at a time and carries its state between chunks.

    `cells` numbers the configurations that are still running, in the order of `advance`'s rows.
    """

    solves_to_report = False  # if so, its weights cost far more than a step, and have no effect on later ones
    streams = 1  # of samples, whose steps stand end to end in each chunk

    def __init__(self, learner: Learner, parameters: NamedArrays) -> None:
        self.learner = learner
        self.cells = np.arange(count_cells(parameters))
        self._steps_fed = 0
        self._sample_names: Collection[str] = sample_names(learner)

    def feed(self, chunk: Transitions) -> None:
        k = self._steps_fed + np.arange(1.0, len(chunk) // self.streams + 1)
        self._steps_fed += len(k)
        self._load(chunk.columns(self._sample_names, np.concatenate([k] * self.streams)))

    def drop(self, finished: np.ndarray) -> np.ndarray:
        """Stop the rows that a mask marks, and return where each remaining row was before.

        The last rows fill the holes, so that most rows stay put.
        """
        count = len(finished) - np.count_nonzero(finished)
        order = np.arange(count)
        order[finished[:count]] = count + np.flatnonzero(~finished[count:])
        self.cells = self.cells[order]
        self._reorder(order)
        return order

    def learn(self, start: int, stop: int) -> None:
        """Learn from these steps of the last chunk fed, when nobody needs the weights after them."""
        self.advance(start, stop)

    def checkpoint(self, start: int, stop: int) -> Weights:
        """Advance, for a caller that may need only some of the weights."""
        return DenseWeights(self.advance(start, stop))

    def glimpses(self, start: int, stops: np.ndarray) -> Iterator[tuple[int, Weights]]:
        """Advance to each stop. Yield a count of stops, and weights with the cells' rows at each in turn."""
        for stop in stops.tolist():
            yield 1, self.checkpoint(start, stop)
            start = stop

    @abstractmethod
    def advance(self, start: int, stop: int) -> np.ndarray:
        """Learn from these steps of the last chunk fed, and return each cell's reported weights."""

    @abstractmethod
    def _load(self, samples: NamedArrays) -> None:
        """Take a chunk. With sparse vectors `difference` is None, and the batch works it out."""

    @abstractmethod
    def _reorder(self, order: np.ndarray) -> None: ...
