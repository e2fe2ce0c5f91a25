"""The memory that a sparse loop works on, and reading weights from it without a pass over all of them."""

import math
from collections.abc import Callable

import numpy as np

from gtdsweep.core.compiling.jit import compiled
from gtdsweep.core.compiling.simd import (
    WIDTH,
    absolute,
    add,
    aligned_zeros,
    load,
    maximum,
    not_equal,
    splat,
    spread,
    store,
)
from gtdsweep.learners.engines.batch import Batch, NamedArrays, scalar_rows
from gtdsweep.learners.engines.compiled.source import Layout
from gtdsweep.learners.engines.sparse.entries import Slots
from gtdsweep.learners.engines.weights import Weights
from gtdsweep.learners.learner import Learner
from gtdsweep.learners.rule import THETA0


class SparseBatch(Batch, Weights):
    """θ is the first of a slot's vectors. A feature that has no slot still has its first weight."""

    def __init__(
        self,
        learner: Learner,
        parameters: NamedArrays,
        theta0: np.ndarray,
        layout: Layout,
        run: Callable[..., None],
    ) -> None:
        super().__init__(learner, parameters)
        self._theta0, self._run, self._lanes = np.array(theta0), run, 1 if layout.wide else WIDTH
        blocks, lanes, self._scalar_names = self._blocks, self._lanes, layout.scalars
        initial = {variable.name: variable.first for variable in learner.all_variables}
        self._numbers = aligned_zeros(blocks, len(layout.numbers), WIDTH)
        for slot, name in enumerate(layout.numbers):
            self._numbers[:, slot] = np.resize(
                parameters[name] if name in parameters else initial[name], (blocks, lanes)
            )
        self._initial = [
            self._theta0 if initial[name] == THETA0 else np.broadcast_to(initial[name], len(theta0))
            for name in layout.vectors[1:]
        ]
        shape = (blocks, len(theta0), len(layout.vectors), lanes)
        # The system backs only the pages that slots reach. A pack may be read past the end.
        self._memory = aligned_zeros(math.prod(shape) + WIDTH)[:-WIDTH].reshape(shape)
        self._slots = Slots(len(theta0))
        self._changed = np.zeros(len(theta0), dtype=bool)  # by slot, since `sizes` was last asked
        self._nonzeros: np.ndarray | None = None  # outside the changed slots, kept once it is asked for

    @property
    def _blocks(self) -> int:
        return math.ceil(len(self.cells) / self._lanes)

    def _load(self, samples: NamedArrays) -> None:
        self._scalars = scalar_rows(samples, self._scalar_names)
        old = len(self._slots.features)
        self._entries = self._slots.entries(samples)
        new = self._slots.features[old:]
        for vector, first in enumerate([self._theta0, *self._initial]):
            if (values := first[new, None]).any():
                self._memory[: self._blocks, old : old + len(new), vector] = values

    def learn(self, start: int, stop: int) -> None:
        touched = self._entries.slots[self._entries.starts[start] : self._entries.starts[stop]]
        if self._nonzeros is not None:
            self._nonzeros -= self._survey(np.unique(touched[~self._changed[touched]]))[1]
        self._changed[touched] = True
        memory = (self._numbers, self._memory, self._blocks, len(self._theta0))
        self._run(*memory, self._scalars, *self._entries, start, stop)

    def advance(self, start: int, stop: int) -> np.ndarray:
        self.learn(start, stop)
        return self.whole()

    def checkpoint(self, start: int, stop: int) -> Weights:
        self.learn(start, stop)
        return self

    def whole(self) -> np.ndarray:
        return self.of(np.arange(len(self._theta0)))

    def of(self, features: np.ndarray) -> np.ndarray:
        shape = (len(features), self._blocks * self._lanes)
        weights, slots = np.empty(math.prod(shape) + WIDTH), self._slots.table[features, 0] - 1
        _gather(self._memory, slots, self._theta0[features], weights, self._blocks)
        return weights[:-WIDTH].reshape(shape).T[: len(self.cells)]

    def sizes(self) -> np.ndarray:
        changed = self._changed_slots()
        self._changed[changed] = False
        sizes, counts = self._survey(changed)
        if self._nonzeros is not None:
            self._nonzeros += counts
        return sizes

    def nonzeros(self) -> np.ndarray:
        if self._nonzeros is None:
            seen = self._slots.features
            unseen = np.count_nonzero(self._theta0) - np.count_nonzero(self._theta0[seen])
            self._nonzeros = unseen + self._survey(np.flatnonzero(~self._changed[: len(seen)]))[1]
        return self._nonzeros + self._survey(self._changed_slots())[1]

    def _changed_slots(self) -> np.ndarray:
        return np.flatnonzero(self._changed[: len(self._slots.features)])

    def _survey(self, slots: np.ndarray) -> np.ndarray:
        """Return each cell's largest weight in these slots, and its count of non-zeros there."""
        found = np.empty((2, self._blocks, WIDTH))
        _survey(self._memory, slots, *found)
        return found[..., : self._lanes].reshape(2, -1)[:, : len(self.cells)]

    def _reorder(self, order: np.ndarray) -> None:
        moved = np.flatnonzero(order != np.arange(len(order)))
        for target, source in zip(moved, order[moved], strict=True):
            (block, lane), (old_block, old_lane) = divmod(target, self._lanes), divmod(source, self._lanes)
            for array in (self._numbers, self._memory[:, : len(self._slots.features)]):
                array[block, ..., lane] = array[old_block, ..., old_lane]
        if self._nonzeros is not None:
            self._nonzeros = self._nonzeros[order]


# These read whole packs. Where a block is one cell, the other lanes hold its neighbours, and are discarded.


@compiled
def _gather(
    memory: np.ndarray, slots: np.ndarray, theta0: np.ndarray, weights: np.ndarray, blocks: int
) -> None:
    _, features, vectors, lanes = memory.shape
    for i in range(len(slots)):
        for block in range(blocks):
            place = (block * features + slots[i]) * vectors * lanes
            pack = load(memory, place) if slots[i] >= 0 else spread(theta0, i)
            store(weights, (i * blocks + block) * lanes, pack)


@compiled
def _survey(memory: np.ndarray, slots: np.ndarray, sizes: np.ndarray, counts: np.ndarray) -> None:
    _, features, vectors, lanes = memory.shape
    for block in range(len(sizes)):
        size = count = splat(0.0)
        for i in range(len(slots)):
            pack = load(memory, (block * features + slots[i]) * vectors * lanes)
            size, count = maximum(absolute(pack), size), add(count, not_equal(pack, splat(0.0)))
        store(sizes, block * WIDTH, size)
        store(counts, block * WIDTH, count)
