"""Each step's features as entries: one for every feature that is active in any of its vectors."""

from typing import NamedTuple

import numpy as np

from gtdsweep.core.compiling.jit import compiled
from gtdsweep.core.sparse import Features
from gtdsweep.core.transitions import STEP_VECTORS
from gtdsweep.learners.engines.batch import NamedArrays


class Entries(NamedTuple):
    starts: np.ndarray  # each step's first entry
    slots: np.ndarray
    vectors: np.ndarray  # a row for each of STEP_VECTORS


class Slots:
    """Numbers the features in the order that they first appear, so that those never seen take no memory."""

    def __init__(self, features: int) -> None:
        # For each feature, 1 + its slot and 1 + its latest entry, or zeros. Entries count on through chunks.
        self.table = np.zeros((features, 2), dtype=np.int64)
        self._features = np.empty(features, dtype=np.int64)
        self._count = self._entries = 0

    @property
    def features(self) -> np.ndarray:
        """The feature in each slot."""
        return self._features[: self._count]

    def entries(self, samples: NamedArrays) -> Entries:
        names = [name for name in STEP_VECTORS if name in samples and name != "difference"]
        matrices: list[Features] = [samples[name] for name in names]
        firsts, steps = np.cumsum([0, *(each.nnz for each in matrices)]), len(samples["reward"])
        bounds = np.array([each.indptr + first for each, first in zip(matrices, firsts, strict=False)])
        columns = np.concatenate([each.indices for each in matrices], dtype=np.int64)
        starts, places = np.zeros(steps + 1, dtype=np.int64), np.empty_like(columns)
        slots = np.empty(len(columns) + steps, dtype=np.int64)
        sizes = (self._count, self._entries)
        self._count = _merge(bounds, columns, self.table, self._features, *sizes, starts, slots, places)
        self._entries += int(starts[-1])

        vectors = np.zeros((1 + max(map(STEP_VECTORS.index, [*names, "difference"])), starts[-1]))
        rows = dict(zip(STEP_VECTORS, vectors, strict=False))
        for name, matrix, part in zip(names, matrices, np.split(places, firsts[1:-1]), strict=True):
            rows[name][part] = matrix.data
        gamma = np.repeat(samples["gamma"], np.diff(starts))
        np.subtract(rows["phi"], gamma * rows["next_phi"], out=rows["difference"])
        return Entries(starts, slots[: starts[-1]], vectors)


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
    """Fill in `starts`, `slots` and the entry of each of `columns`, and return the new count of slots.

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
