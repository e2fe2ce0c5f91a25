"""Choosing the engine that runs a learner."""

from collections.abc import Mapping

import numpy as np

from gtdsweep.core.exceptions import InputError, suggest
from gtdsweep.core.notices import notify
from gtdsweep.core.processes.machine import spare_address_space, usable_memory
from gtdsweep.core.user_code.blame import describe
from gtdsweep.learners.catalogue import is_built_in
from gtdsweep.learners.engines.batch import Batch, NamedArrays
from gtdsweep.learners.engines.compiled.engine import CompiledEngine
from gtdsweep.learners.engines.compiled.program import trace
from gtdsweep.learners.engines.densified import DensifiedBatch
from gtdsweep.learners.engines.engine import Engine
from gtdsweep.learners.engines.numpy_engine import NumpyEngine
from gtdsweep.learners.engines.sparse.engine import SparseEngine
from gtdsweep.learners.engines.trial.rehearsal import rehearse
from gtdsweep.learners.learner import Learner
from gtdsweep.learners.optimizer import forget_schemes, split_by_scheme, under_scheme

_COMPILED, SPARSE = CompiledEngine(), SparseEngine()
_RULE_ENGINES = {"numba": _COMPILED, "numpy": NumpyEngine()}
ENGINES = ("auto", *_RULE_ENGINES)


def choose_engine(learner: Learner, requested: str = "auto") -> str:
    """Return `numba` or `numpy`, or raise an `InputError` if the learner's rule is not sound.

    A rule that cannot be compiled runs on NumPy, with a notice that says why.
    """
    if requested not in ENGINES:
        raise InputError(f"There is no engine {requested!r}. {suggest(requested, ENGINES)}")
    if learner.own_engine:
        return "numpy"
    if not is_built_in(learner):
        rehearse(learner)
        _COMPILED.forget(learner)
        SPARSE.forget(learner)
        forget_schemes(learner)
    if requested == "numpy" or (requested == "auto" and learner.has_matrices):
        return "numpy"
    if reason := why_not_compilable(learner):
        notify(f"{learner.name} runs on the slower NumPy engine. {reason}")
        return "numpy"
    return "numba"


def why_not_compilable(learner: Learner) -> str | None:
    """Return the line and the operation that keep a rule from compiling, or None if it compiles."""
    if learner.own_engine:
        return "It has an engine of its own."
    try:
        for traceless in (False, True):
            trace(learner, traceless=traceless)
    except (Exception, SystemExit) as error:  # it works on NumPy, so this is the compiler's limit
        return describe(error, inside=learner.rule)
    return None


def find_engine(learner: Learner, engine: str) -> Engine:
    """Return the engine that runs a learner, given the name that `choose_engine` returned."""
    return learner.own_engine or _RULE_ENGINES[engine]


def why_dense(learner: Learner, parameters: NamedArrays, engine: str) -> str | None:
    """Return why sparse steps cost these cells, which share a scheme, as much as dense ones, if they do."""
    if learner.own_engine or learner.has_matrices:
        return "it works on dense matrices"
    if engine != "numba":
        return "it is on the NumPy engine"
    return SPARSE.why_dense(*under_scheme(learner, parameters))


def check_memory(learner: Learner, largest: Mapping[str, float], features: int, workers: int = 1) -> None:
    """Refuse a learner if this machine cannot hold one cell of it in each of so many workers."""
    needed, usable = find_engine(learner, "numpy").least_bytes(learner, largest, features), usable_memory()
    limiter = "this machine has"
    if needed > (spare := spare_address_space()):
        workers, usable, limiter = 1, int(spare), "`ulimit` leaves"
    if needed * workers > usable:
        each = f" in each of {workers} workers" if workers > 1 else ""
        remedy = f"--cpus {usable // needed}" if needed <= usable else "a larger machine"
        raise InputError(
            f"{learner.name} needs about {needed / 1e9:,.1f} GB of memory for {features:,} features{each}, "
            f"and {limiter} {usable / 1e9:,.1f} GB. Use {remedy}, fewer features, or a learner that "
            "keeps no matrix, such as tdc-ist."
        )


def start_batch(
    learner: Learner,
    parameters: NamedArrays,
    theta0: np.ndarray,
    engine: str,
    *,
    sparse: bool = False,
    streams: int = 1,
    steps: int = 1,
) -> Batch:
    """Return a batch of these configurations, which must be one of the parts that `split_batches` gives.

    `sparse` says whether the steps that it will be fed are. If there are several `streams` of so many
    `steps` to learn from, the batch's own `streams` says how many of them it takes.
    """
    stepping, values = under_scheme(learner, parameters)
    check_memory(stepping, {name: each.max() for name, each in values.items()}, len(theta0))
    if sparse and not why_dense(learner, parameters, engine):
        return SPARSE.start(stepping, values, theta0)
    if sparse:
        return DensifiedBatch(find_engine(stepping, engine).start(stepping, values, theta0), values)
    return find_engine(stepping, engine).start_streams(stepping, values, theta0, streams, steps)


def split_batches(
    learner: Learner, parameters: NamedArrays, features: int, engine: str = "numpy", *, sparse: bool = False
) -> list[np.ndarray]:
    """Return groups of rows that can run together in bounded memory."""
    parts, kinds = [], split_by_scheme(learner, parameters)
    if sparse and "lambda" in parameters:  # λ decides which engine runs a cell
        has_trace = parameters["lambda"] > 0
        kinds = [
            part for rows in kinds for part in (rows[~has_trace[rows]], rows[has_trace[rows]]) if len(part)
        ]
    for rows in kinds:
        chosen = {name: each[rows] for name, each in parameters.items()}
        stepping, values = under_scheme(learner, chosen)
        runner = (
            SPARSE if sparse and not why_dense(learner, chosen, engine) else find_engine(stepping, engine)
        )
        parts += [rows[part] for part in runner.split(stepping, values, features)]
    return parts
