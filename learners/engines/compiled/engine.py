"""The numba engine. Importing numba is slow, so it waits until a batch starts."""

from typing import Any

import numpy as np

from gtdsweep.learners.engines.batch import Batch, NamedArrays, count_cells
from gtdsweep.learners.engines.compiled.source import WIDE_FEATURES
from gtdsweep.learners.engines.engine import Cost, Engine
from gtdsweep.learners.learner import Learner

# These count steps × features.
_SHORT_RUNS = 2_000_000  # of all of a stream's configurations; they take under a millisecond
_LONG_RUN = 20_000  # a shorter one would not repay compiling another loop
_SAMPLE_VALUES = 2**16  # of all the streams in a batch, which should stay in the cache
_CELLS = 4096


class CompiledEngine(Engine):
    def __init__(self) -> None:
        self._loops: dict[Learner, dict[Any, Any]] = {}

    def start(self, learner: Learner, parameters: NamedArrays, theta0: np.ndarray) -> Batch:
        from gtdsweep.learners.engines.compiled.batch import CompiledBatch

        return CompiledBatch(learner, parameters, theta0, self._loops.setdefault(learner, {}))

    def start_streams(
        self, learner: Learner, parameters: NamedArrays, theta0: np.ndarray, streams: int, steps: int
    ) -> Batch:
        from gtdsweep.core.compiling.simd import PARTS, WIDTH
        from gtdsweep.learners.engines.compiled.streams import StreamsBatch

        configs, run = count_cells(parameters), steps * len(theta0)
        # Cells that diverge leave a batch of one stream, which is worth more if they are many and run long.
        if streams == 1 or len(theta0) >= WIDE_FEATURES or (configs > WIDTH and configs * run > _SHORT_RUNS):
            return self.start(learner, parameters, theta0)
        is_worth_a_loop = 2 * configs <= WIDTH and streams >= PARTS and run >= _LONG_RUN
        count = min(streams, max(_SAMPLE_VALUES // run // PARTS, 1) * PARTS, max(_CELLS // configs, 1))
        loops = self._loops.setdefault(learner, {})
        return StreamsBatch(learner, parameters, theta0, loops, count, PARTS if is_worth_a_loop else 1)

    def cost(self, learner: Learner, features: int, *, traceless: bool) -> Cost:
        return Cost(per_cell=0.25e-9 * features * (len(learner.all_variables) - traceless), per_batch=0.0)
