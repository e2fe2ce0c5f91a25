"""The memory that a compiled loop works on."""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from gtdsweep.core.compiling.jit import read_only
from gtdsweep.core.compiling.simd import PARTS, WIDTH, aligned_zeros
from gtdsweep.core.transitions import STEP_VECTORS
from gtdsweep.learners.engines.batch import (
    Batch,
    NamedArrays,
    is_traceless,
    scalar_rows,
)
from gtdsweep.learners.engines.compiled.cache import compile_loop
from gtdsweep.learners.engines.compiled.program import trace
from gtdsweep.learners.engines.compiled.source import WIDE_FEATURES, Layout, layout_of, write_source
from gtdsweep.learners.engines.weights import DenseWeights, Weights
from gtdsweep.learners.learner import Learner

# Every block runs through the same stretch of samples, which should stay in the second-level cache.
_STRETCH_VALUES = 32 * 1024
_GLIMPSED_VALUES = 64 * 1024  # of the weights at several stops, which should stay there until they are scored


class Loop(NamedTuple):
    layout: Layout
    samples: frozenset[str]  # those that it reads
    run: Callable[..., None]


Loops = dict[tuple[bool, bool, int], Loop]  # by whether λ is 0, whether the layout is wide, and its parts


def _loop(learner: Learner, known: Loops, traceless: bool, wide: bool, parts: int) -> Loop:
    if (traceless, wide, parts) not in known:
        program = trace(learner, traceless=traceless)
        layout = layout_of(learner, program, wide, parts)
        known[traceless, wide, parts] = Loop(
            layout, program.samples, compile_loop(write_source(program, layout))
        )
    return known[traceless, wide, parts]


class CompiledBatch(Batch):
    def __init__(
        self, learner: Learner, parameters: NamedArrays, theta0: np.ndarray, loops: Loops, parts: int = 1
    ) -> None:
        super().__init__(learner, parameters)
        self._features = len(theta0)
        self._wide = self._features >= WIDE_FEATURES
        layout, samples, self._run = _loop(learner, loops, is_traceless(parameters), self._wide, parts)
        self._sample_names, self._scalar_names = {"phi", "next_phi", *samples}, layout.scalars
        self._cells_per_block, features_per_row = (1, WIDTH) if self._wide else (WIDTH, 1)
        self._rows = math.ceil(self._features / features_per_row)
        self._padded = self._rows * features_per_row

        blocks, numbers, lanes = self._blocks, len(layout.numbers), self._cells_per_block
        filled = np.arange(blocks * lanes) % len(self.cells)
        values = {name: column[filled, None] for name, column in parameters.items()}
        live = (each for each in learner.all_variables if each.name in (*layout.numbers, *layout.vectors))
        values |= {each.name: learner.initial(each, values, theta0) for each in live}
        self._memory = aligned_zeros(blocks, numbers + self._rows * len(layout.vectors), WIDTH)
        for slot, name in enumerate(layout.numbers):
            self._memory[:, slot] = values[name].reshape(blocks, lanes)
        for slot, name in enumerate(layout.vectors, start=numbers):
            padded = np.zeros((blocks * lanes, self._padded))
            padded[:, : self._features] = values[name]
            packs = padded.reshape(blocks, lanes, self._rows, features_per_row).swapaxes(1, 2)
            self._memory[:, slot :: len(layout.vectors)] = packs.reshape(blocks, self._rows, WIDTH)

        self._origins, self._places = (
            np.zeros((blocks, PARTS), dtype=np.int64),
            np.zeros((0, 0), dtype=np.int64),
        )
        self._weights = aligned_zeros(max(blocks * self._rows * WIDTH, _GLIMPSED_VALUES))

    @property
    def _blocks(self) -> int:
        return math.ceil(len(self.cells) / self._cells_per_block)

    def _load(self, samples: NamedArrays) -> None:
        """With few features the loop reads the vectors where they are."""
        self._scalars = scalar_rows(samples, self._scalar_names)
        vectors = [samples[name if name in self._sample_names else "phi"] for name in STEP_VECTORS]
        if self._wide or not len(samples["phi"]):
            vectors = [self._padded_copy(samples)] * len(vectors)
        self._vectors = tuple(read_only(np.ascontiguousarray(each).ravel()) for each in vectors)

    def _padded_copy(self, samples: NamedArrays) -> np.ndarray:
        """Later chunks reuse its memory, since fresh memory costs more to touch than to fill."""
        steps = len(samples["phi"])
        used = [index for index, name in enumerate(STEP_VECTORS) if name in self._sample_names]
        if (room := max(steps, 1)) > len(self._places):
            self._copy = aligned_zeros(used[-1] + 1, room, self._padded)
            self._places = (np.arange(room)[:, None] + room * np.arange(len(STEP_VECTORS))) * self._padded
        for index in used:
            self._copy[index, :steps, : self._features] = samples[STEP_VECTORS[index]]
        # φ is usually the last φ′, which is still in the cache.
        repeats = np.flatnonzero((samples["phi"][1:] == samples["next_phi"][:-1]).all(axis=1))
        self._places[:, 0] = np.arange(len(self._places)) * self._padded
        self._places[repeats + 1, 0] = self._places[repeats, 1]
        return self._copy

    def advance(self, start: int, stop: int) -> np.ndarray:
        stretches = max(1, math.ceil((stop - start) * self._padded / _STRETCH_VALUES))
        for i in range(stretches):
            span = [start + (stop - start) * i // stretches, start + (stop - start) * (i + 1) // stretches]
            self._run_through(np.array(span))
        return self._reported(1)

    def glimpses(self, start: int, stops: np.ndarray) -> Iterator[tuple[int, Weights]]:
        """A small batch takes many stops in one call, since a call costs more than the steps between."""
        if (most := _GLIMPSED_VALUES // (self._blocks * self._rows * WIDTH)) < 2:
            yield from super().glimpses(start, stops)
            return
        stops = np.concatenate([[start], stops])
        for first in range(0, len(stops) - 1, most):
            self._run_through(some := stops[first : first + most + 1])
            yield len(some) - 1, DenseWeights(self._reported(len(some) - 1))

    def _run_through(self, stops: np.ndarray) -> None:
        sizes = (self._blocks, self._rows, self._features)
        samples = (self._scalars, self._vectors, self._places, self._origins)
        strides = (self._padded, WIDTH) if self._wide else (WIDTH, (len(stops) - 1) * self._blocks * WIDTH)
        self._run(self._memory, *sizes, *samples, stops, self._weights, strides)

    def _reported(self, stops: int) -> np.ndarray:
        """Return a row for each running cell, at each of the last call's stops in turn."""
        written = self._weights[: stops * self._blocks * self._rows * WIDTH]
        if self._wide:
            return written.reshape(-1, self._padded)[:, : self._features]
        return self._running(written.reshape(self._rows, stops, -1)).reshape(self._rows, -1).T

    def _running(self, lanes: np.ndarray) -> np.ndarray:
        return lanes[..., : len(self.cells)]

    def _reorder(self, order: np.ndarray) -> None:
        targets = np.flatnonzero(order != np.arange(len(order)))
        sources = order[targets]
        if self._wide:
            self._memory[targets] = self._memory[sources]
        else:
            self._memory[targets // WIDTH, :, targets % WIDTH] = self._memory[
                sources // WIDTH, :, sources % WIDTH
            ]
