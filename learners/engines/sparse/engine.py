"""The sparse engine. It runs only the learners for which `why_dense` finds no reason."""

from dataclasses import dataclass, field

import numpy as np

from gtdsweep.learners.engines.batch import Batch, NamedArrays, count_cells, is_traceless
from gtdsweep.learners.engines.compiled.program import Program
from gtdsweep.learners.engines.compiled.source import Layout, layout_of
from gtdsweep.learners.engines.engine import Cost, Engine
from gtdsweep.learners.engines.sparse.locality import settled_program, why_not_local
from gtdsweep.learners.engines.sparse.source import write_source
from gtdsweep.learners.learner import Learner

_BLOCK_CELLS = 16  # the most in a pack
_BATCH_BYTES = 2**28  # if every feature is seen; a block of tdc with a million features fits
_CACHED_BYTES = 2**20


@dataclass
class _Traced:
    program: Program
    why_dense: str | None
    sources: dict[Layout, str] = field(default_factory=dict)


class SparseEngine(Engine):
    def __init__(self) -> None:
        self._known: dict[Learner, dict[bool, _Traced]] = {}

    def why_dense(self, learner: Learner, parameters: NamedArrays) -> str | None:
        return self._traced(learner, parameters).why_dense

    def start(self, learner: Learner, parameters: NamedArrays, theta0: np.ndarray) -> Batch:
        from gtdsweep.learners.engines.compiled.cache import compile_loop
        from gtdsweep.learners.engines.sparse.batch import SparseBatch

        # A block for each cell spares the memory of unused lanes. It changes no result, but is another loop.
        block = _BLOCK_CELLS * self._state_bytes(learner, parameters, len(theta0))
        is_wide = block > (_CACHED_BYTES if count_cells(parameters) <= 2 else _BATCH_BYTES)
        traced = self._traced(learner, parameters)
        if (layout := layout_of(learner, traced.program, is_wide)) not in traced.sources:
            traced.sources[layout] = write_source(traced.program, layout)
        return SparseBatch(learner, parameters, theta0, layout, compile_loop(traced.sources[layout]))

    def cost(self, learner: Learner, features: int, *, traceless: bool) -> Cost:
        """Here `features` counts the active ones."""
        return Cost(per_cell=0.5e-9 * features * (len(learner.all_variables) - 1), per_batch=30e-9 * features)

    def split(self, learner: Learner, parameters: NamedArrays, features: int) -> list[np.ndarray]:
        size = max(1, _BATCH_BYTES // self._state_bytes(learner, parameters, features))
        size = size // _BLOCK_CELLS * _BLOCK_CELLS or size
        return np.split(np.arange(count_cells(parameters)), range(size, count_cells(parameters), size))

    def _state_bytes(self, learner: Learner, parameters: NamedArrays, features: int) -> int:
        return (
            8 * features * len(layout_of(learner, self._traced(learner, parameters).program, False).vectors)
        )

    def _traced(self, learner: Learner, parameters: NamedArrays) -> _Traced:
        known, traceless = self._known.setdefault(learner, {}), is_traceless(parameters)
        if traceless not in known:
            program = settled_program(learner, traceless=traceless)
            known[traceless] = _Traced(program, why_not_local(learner, program))
        return known[traceless]
