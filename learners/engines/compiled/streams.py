"""A few configurations on several streams of samples at once, which spreads the cost of driving a batch."""

import math

import numpy as np

from gtdsweep.core.compiling.simd import PARTS, WIDTH
from gtdsweep.learners.engines.batch import NamedArrays, count_cells
from gtdsweep.learners.engines.compiled.batch import CompiledBatch, Loops
from gtdsweep.learners.learner import Learner


class StreamsBatch(CompiledBatch):
    """Its cells are each stream's configurations in turn, and its chunks each stream's steps in turn.

    A pack has 1 or `PARTS` parts, each with its own stream. A cell keeps its lane even once it is dropped,
    and gets the arithmetic that it would in any other batch.
    """

    def __init__(
        self,
        learner: Learner,
        parameters: NamedArrays,
        theta0: np.ndarray,
        loops: Loops,
        streams: int,
        parts: int,
    ) -> None:
        configs, lanes = count_cells(parameters), WIDTH // parts
        shape = math.ceil(streams / parts), math.ceil(configs / lanes), parts, lanes
        group, block, part, lane = np.indices(shape).reshape(4, -1)
        stream, config = group * parts + part, block * lanes + lane
        is_used = (stream < streams) & (config < configs)
        self._lanes = np.flatnonzero(is_used)[np.argsort((stream * configs + config)[is_used])]
        self._block_count = shape[0] * shape[1]
        in_lanes = {name: values[config % configs] for name, values in parameters.items()}
        super().__init__(learner, in_lanes, theta0, loops, parts)
        self._streams_of_blocks = (stream % streams)[:: WIDTH // PARTS].reshape(-1, PARTS)
        self.cells, self.streams = np.arange(streams * configs), streams

    @property
    def _blocks(self) -> int:
        return self._block_count

    def _load(self, samples: NamedArrays) -> None:
        super()._load(samples)
        self._origins = self._streams_of_blocks * (len(samples["phi"]) // self.streams)

    def _running(self, lanes: np.ndarray) -> np.ndarray:
        return lanes.take(self._lanes, axis=-1)

    def _reorder(self, order: np.ndarray) -> None:
        self._lanes = self._lanes[order]
