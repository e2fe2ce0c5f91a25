"""The memory that a sparse loop works on, and reading weights from it without a pass over all of them."""

import math

import numpy as np

from gtdsweep.core.compiling import simd
from gtdsweep.core.compiling.jit import compiled
from gtdsweep.core.compiling.simd import WIDTH, aligned_zeros
from gtdsweep.core.sparse import Features
from gtdsweep.core.transitions import STEP_VECTORS
from gtdsweep.learners.engines.base import Batch, NamedArrays, Weights, scalar_rows
from gtdsweep.learners.engines.compiled.batch import compile_loop
from gtdsweep.learners.engines.compiled.program import Program
from gtdsweep.learners.rule import THETA0


class SparseBatch(Batch, Weights):
    """Features get slots in the order that they first appear, so that those never seen take no memory.

    θ is the first of a slot's vectors. A feature that has no slot still has its first weight.
    """

    def __init__(
        self, program: Program, source: str, parameters: NamedArrays, theta0: np.ndarray, is_wide: bool
    ) -> None:
        super().__init__(program.learner, parameters)
        self._theta0, self._run, self._lanes = np.array(theta0), compile_loop(source), 1 if is_wide else WIDTH
        blocks, lanes, self._scalar_names = self._blocks, self._lanes, program.scalars
        initial = {variable.name: variable.first for variable in self.learner.all_variables}
        self._numbers = aligned_zeros(blocks, len(program.numbers), WIDTH)
        for slot, name in enumerate(program.numbers):
            self._numbers[:, slot] = np.resize(
                parameters[name] if name in parameters else initial[name], (blocks, lanes)
            )
        self._initial = [
            self._theta0 if initial[name] == THETA0 else np.broadcast_to(initial[name], len(theta0))
            for name in program.vectors[1:]
        ]
        shape = (blocks, len(theta0), len(program.vectors), lanes)
        # The system backs only the pages that slots reach. A pack may be read past the end.
        self._memory = aligned_zeros(math.prod(shape) + WIDTH)[:-WIDTH].reshape(shape)
        # For each feature, 1 + its slot and 1 + its latest entry, or zeros. Entries count on through chunks.
        self._table = np.zeros((len(theta0), 2), dtype=np.int64)
        self._features = np.empty(len(theta0), dtype=np.int64)  # in each slot
        self._slot_count = self._entry_count = 0
        self._changed = np.zeros(len(theta0), dtype=bool)  # by slot, since `sizes` was last asked
        self._nonzeros: np.ndarray | None = None  # outside the changed slots, kept once it is asked for

    @property
    def _blocks(self) -> int:
        return math.ceil(len(self.cells) / self._lanes)

    def load(self, samples: NamedArrays) -> None:
        self._scalars = scalar_rows(samples, self._scalar_names)
        old = self._slot_count
        self._make_entries(samples)
        new = self._features[old : self._slot_count]
        for vector, first in enumerate([self._theta0, *self._initial]):
            if (values := first[new, None]).any():
                self._memory[: self._blocks, old : old + len(new), vector] = values

    def _make_entries(self, samples: NamedArrays) -> None:
        """Give each step an entry for every feature that is active in any of its vectors."""
        names = [name for name in STEP_VECTORS if name in samples]
        matrices: list[Features] = [samples[name] for name in names]
        firsts, steps = np.cumsum([0, *(each.nnz for each in matrices)]), len(samples["reward"])
        bounds = np.array([each.indptr + first for each, first in zip(matrices, firsts, strict=False)])
        columns = np.concatenate([each.indices for each in matrices], dtype=np.int64)
        starts, places = np.zeros(steps + 1, dtype=np.int64), np.empty_like(columns)
        slots = np.empty(len(columns) + steps, dtype=np.int64)
        known = self._table, self._features, self._slot_count, self._entry_count
        self._slot_count = _merge(bounds, columns, *known, starts, slots, places)
        self._entry_count += int(starts[-1])

        vectors = np.zeros((1 + max(map(STEP_VECTORS.index, [*names, "difference"])), starts[-1]))
        rows = dict(zip(STEP_VECTORS, vectors, strict=False))
        for name, matrix, part in zip(names, matrices, np.split(places, firsts[1:-1]), strict=True):
            rows[name][part] = matrix.data
        gamma = np.repeat(samples["gamma"], np.diff(starts))
        np.subtract(rows["phi"], gamma * rows["next_phi"], out=rows["difference"])
        self._starts, self._slots, self._vectors = starts, slots[: starts[-1]], vectors

    def learn(self, start: int, stop: int) -> None:
        touched = self._slots[self._starts[start] : self._starts[stop]]
        if self._nonzeros is not None:
            self._nonzeros -= self._survey(np.unique(touched[~self._changed[touched]]))[1]
        self._changed[touched] = True
        memory = (self._numbers, self._memory, self._blocks, len(self._theta0))
        self._run(*memory, self._scalars, self._starts, self._slots, self._vectors, start, stop)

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
        weights, slots = np.empty(math.prod(shape) + WIDTH), self._table[features, 0] - 1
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
            seen = self._features[: self._slot_count]
            unseen = np.count_nonzero(self._theta0) - np.count_nonzero(self._theta0[seen])
            self._nonzeros = unseen + self._survey(np.flatnonzero(~self._changed[: len(seen)]))[1]
        return self._nonzeros + self._survey(self._changed_slots())[1]

    def _changed_slots(self) -> np.ndarray:
        return np.flatnonzero(self._changed[: self._slot_count])

    def _survey(self, slots: np.ndarray) -> np.ndarray:
        """Return each cell's largest weight in these slots, and its count of non-zeros there."""
        found = np.empty((2, self._blocks, WIDTH))
        _survey(self._memory, slots, *found)
        return found[..., : self._lanes].reshape(2, -1)[:, : len(self.cells)]

    def _reorder(self, order: np.ndarray) -> None:
        moved = np.flatnonzero(order != np.arange(len(order)))
        for target, source in zip(moved, order[moved], strict=True):
            (block, lane), (old_block, old_lane) = divmod(target, self._lanes), divmod(source, self._lanes)
            for array in (self._numbers, self._memory[:, : self._slot_count]):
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
            pack = simd.load(memory, place) if slots[i] >= 0 else simd.spread(theta0, i)
            simd.store(weights, (i * blocks + block) * lanes, pack)


@compiled
def _survey(memory: np.ndarray, slots: np.ndarray, sizes: np.ndarray, counts: np.ndarray) -> None:
    _, features, vectors, lanes = memory.shape
    for block in range(len(sizes)):
        size = count = simd.splat(0.0)
        for i in range(len(slots)):
            pack = simd.load(memory, (block * features + slots[i]) * vectors * lanes)
            size = simd.maximum(simd.absolute(pack), size)
            count = simd.add(count, simd.not_equal(pack, simd.splat(0.0)))
        simd.store(sizes, block * WIDTH, size)
        simd.store(counts, block * WIDTH, count)


@compiled
def _merge(
    bounds: np.ndarray,
    columns: np.ndarray,
    table: np.ndarray,
    features: np.ndarray,
    count: int,
    earlier: int,
    starts: np.ndarray,
    slots: np.ndarray,
    places: np.ndarray,
) -> int:
    """Fill in each step's first entry, each entry's slot and each column's entry. Return the count of slots.

    Each step also visits one inactive feature. If the rule makes NaN of a zero, as in 0/0, a dense step would
    diverge, and then so does this one.
    """
    entry = 0
    for step in range(len(starts) - 1):
        opening = earlier + entry
        for matrix in range(len(bounds)):
            for i in range(bounds[matrix, step], bounds[matrix, step + 1]):
                if table[columns[i], 1] <= opening:
                    slots[entry] = columns[i]
                    entry += 1
                    table[columns[i], 1] = earlier + entry
                places[i] = table[columns[i], 1] - 1 - earlier
        for feature in range(len(table)):
            if table[feature, 1] <= opening:
                slots[entry] = feature
                entry += 1
                break
        starts[step + 1] = entry
        for i in range(starts[step], entry):
            feature = slots[i]
            if table[feature, 0] == 0:
                features[count] = feature
                count += 1
                table[feature, 0] = count
            slots[i] = table[feature, 0] - 1
    return count
