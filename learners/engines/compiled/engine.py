"""The numba engines, for dense and for sparse steps. Importing numba is slow, so it waits for a batch."""

from functools import cache

import numpy as np

from gtdsweep.core.spelling import listed
from gtdsweep.learners.engines.base import Batch, Cost, Engine, NamedArrays, count_cells, is_traceless
from gtdsweep.learners.engines.compiled.program import Instruction, Operand, Program, needed, trace
from gtdsweep.learners.engines.compiled.source import WIDE_FEATURES, write_source, write_sparse_source
from gtdsweep.learners.learner import Learner
from gtdsweep.learners.rule import Scalar

# These count steps × features.
_SHORT_RUNS = 2_000_000  # of all of a stream's configurations; they take under a millisecond
_LONG_RUN = 20_000  # a shorter one would not repay compiling another loop
_SAMPLE_VALUES = 2**16  # of all the streams in a batch, which should stay in the cache
_CELLS = 4096

# These bound a sparse batch.
_BLOCK_CELLS = 16  # the most in a pack
_BATCH_BYTES = 2**28  # if every feature is seen; a block of tdc with a million features fits
_CACHED_BYTES = 2**20
_TITLES = {"_e": "the trace", "_y": "θ", "_nu_z": "θ", "_sum": "the average of θ"}

Known = Operand | None  # a constant, the instruction that a value equals, or None


class CompiledEngine(Engine):
    def __init__(self) -> None:
        self._trace, self._write = cache(trace), cache(write_source)

    def start(
        self, learner: Learner, parameters: NamedArrays, theta0: np.ndarray, streams: int = 1, steps: int = 1
    ) -> Batch:
        """Given several `streams` of so many `steps`, the batch takes more than one if that is quicker."""
        from gtdsweep.core.compiling.simd import PARTS, WIDTH
        from gtdsweep.learners.engines.compiled.batch import CompiledBatch, StreamsBatch

        program = self._trace(learner, traceless=is_traceless(parameters))
        configs, run, is_wide = count_cells(parameters), steps * len(theta0), len(theta0) >= WIDE_FEATURES
        # Cells that diverge leave a batch of one stream, which is worth more if they are many and run long.
        if streams == 1 or is_wide or (configs > WIDTH and configs * run > _SHORT_RUNS):
            return CompiledBatch(program, self._write(program, is_wide, 1), parameters, theta0)
        parts = PARTS if 2 * configs <= WIDTH and streams >= PARTS and run >= _LONG_RUN else 1
        count = min(streams, max(_SAMPLE_VALUES // run // PARTS, 1) * PARTS, max(_CELLS // configs, 1))
        return StreamsBatch(program, self._write(program, False, parts), parameters, theta0, count, parts)

    def cost(self, learner: Learner, features: int, *, traceless: bool) -> Cost:
        return Cost(per_cell=0.25e-9 * features * (len(learner.all_variables) - traceless), per_batch=0.0)


class SparseEngine(Engine):
    """It visits only the active features, so it runs the cells for which `why_dense` finds no reason."""

    def __init__(self) -> None:
        self._trace, self._why_dense = cache(_settled), cache(_why_dense)
        self._write = cache(write_sparse_source)

    def why_dense(self, learner: Learner, parameters: NamedArrays) -> str | None:
        return self._why_dense(self._trace(learner, is_traceless(parameters)))

    def start(self, learner: Learner, parameters: NamedArrays, theta0: np.ndarray) -> Batch:
        from gtdsweep.learners.engines.compiled.sparse_batch import SparseBatch

        program = self._trace(learner, is_traceless(parameters))
        # A block for each cell spares the memory of unused lanes. It changes no result, but is another loop.
        block = _BLOCK_CELLS * 8 * len(theta0) * len(program.vectors)
        is_wide = block > (_CACHED_BYTES if count_cells(parameters) <= 2 else _BATCH_BYTES)
        return SparseBatch(program, self._write(program, is_wide), parameters, theta0, is_wide)

    def cost(self, learner: Learner, features: int, *, traceless: bool) -> Cost:
        """Here `features` counts the active ones."""
        return Cost(per_cell=0.5e-9 * features * (len(learner.all_variables) - 1), per_batch=30e-9 * features)

    def most_cells(self, learner: Learner, parameters: NamedArrays, features: int) -> int:
        vectors = self._trace(learner, is_traceless(parameters)).vectors
        size = max(1, _BATCH_BYTES // (8 * features * len(vectors)))
        return size // _BLOCK_CELLS * _BLOCK_CELLS or size


def _settled(learner: Learner, traceless: bool) -> Program:
    """Trace the learner, with each scalar that keeps its first value as a constant. More may then be 0."""
    constants: dict[str, float] = {}
    initial = {each.name: float(each.initial) for each in learner.all_variables if isinstance(each, Scalar)}
    while True:
        program = trace(learner, traceless=traceless, constants=constants)
        if not (found := {name: x for name, x in initial.items() if program.updates.get(name) == x}):
            return program
        constants |= found


def _why_dense(program: Program) -> str | None:
    """Follow a step with φ = φ′ = 0. Return what it does with inactive features, or None if nothing."""
    known: dict[Operand, Known] = {}
    for each in needed(program.updates.values()):
        if each.name or each.operation == "dot":
            known[each] = 0.0 if each.operation == "sample" and each.is_vector else each
        else:
            known[each] = _simplified(each.operation, *[known.get(x, x) for x in each.operands])

    def stays(name: str) -> bool:
        new = known.get(program.updates[name])
        return isinstance(new, Instruction) and (new.operation, new.name) == ("state", name)

    if changed := [name for name in program.vectors if not stays(name)]:
        titles = (_TITLES.get(x, "the scheme's moments" if x.startswith("_") else x) for x in changed)
        return f"a step changes {listed(list(dict.fromkeys(titles)))} at inactive features"
    dots = (each for each in known if isinstance(each, Instruction) and each.operation == "dot")
    if any(0.0 not in [known.get(x, x) for x in dot.operands] for dot in dots):
        return "a step takes a sum or a norm that includes inactive features"
    return None


def _simplified(operation: str, *operands: Known) -> Known:
    if hasattr(np, operation) and all(isinstance(each, float) for each in operands):
        with np.errstate(all="ignore"):
            return float(getattr(np, operation)(*operands))
    match [operation, *operands]:
        case ["multiply_add", *_]:
            return _simplified("add", _simplified("multiply", *operands[:2]), operands[2])
        case ["multiply" | "divide" | "soft_threshold", 0.0, _] | ["multiply", _, 0.0]:
            return 0.0
        case ["multiply" | "divide", _, 1.0] | ["add" | "subtract" | "soft_threshold", _, 0.0]:
            return operands[0]
        case ["multiply", 1.0, _] | ["add", 0.0, _]:
            return operands[1]
        case ["where", 0.0, _, _]:
            return operands[2]
        case ["where", test, chosen, other] if isinstance(test, float) or chosen == other:
            return operands[1]
    return None
