"""Sparse steps for a batch that takes only dense ones."""

import numpy as np

from gtdsweep.core.sparse import Features
from gtdsweep.core.transitions import STEP_VECTORS, chunk_steps
from gtdsweep.learners.engines.batch import Batch, NamedArrays


class DensifiedBatch(Batch):
    """Hands each step on once, in a dense stretch of bounded size."""

    def __init__(self, inner: Batch, parameters: NamedArrays) -> None:
        super().__init__(inner.learner, parameters)
        self._inner = inner

    def _load(self, samples: NamedArrays) -> None:
        self._samples = {name: column for name, column in samples.items() if name != "difference"}

    def learn(self, start: int, stop: int) -> None:
        steps = chunk_steps(self._samples["phi"].shape[1])
        for first in range(start, max(stop, start + 1), steps):
            self._learn_stretch(first, min(stop, first + steps))

    def advance(self, start: int, stop: int) -> np.ndarray:
        self.learn(start, stop)
        return self._inner.advance(0, 0)

    def _learn_stretch(self, start: int, stop: int) -> None:
        parts: dict[str, Features] = {name: column[start:stop] for name, column in self._samples.items()}
        dense = {name: x.toarray() if name in STEP_VECTORS else x for name, x in parts.items()}
        discounted = dense["gamma"][:, None] * dense["next_phi"]
        self._inner._load(dense | {"difference": np.subtract(dense["phi"], discounted, out=discounted)})
        self._inner.learn(0, stop - start)

    def _reorder(self, order: np.ndarray) -> None:
        self._inner.cells = self.cells
        self._inner._reorder(order)
