"""A learner that has been tried and is ready to run: its engine, its identity, its costs and its batches."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from statistics import fmean
from typing import Any

import numpy as np

from gtdsweep.core.exceptions import InputError, suggest
from gtdsweep.core.notices import notify
from gtdsweep.core.processes.machine import spare_address_space, usable_memory
from gtdsweep.core.transitions import FIELDS, Transitions, lacking_field
from gtdsweep.learners.catalogue import is_built_in
from gtdsweep.learners.engines.batch import Batch, NamedArrays
from gtdsweep.learners.engines.compiled.engine import CompiledEngine
from gtdsweep.learners.engines.densified import DensifiedBatch
from gtdsweep.learners.engines.engine import Cost, Engine
from gtdsweep.learners.engines.numpy_engine import NumpyEngine, unbatched_notice
from gtdsweep.learners.engines.sparse.engine import SparseEngine
from gtdsweep.learners.identity import identify
from gtdsweep.learners.learner import Learner
from gtdsweep.learners.optimizer import split_by_scheme, under_each_scheme, under_scheme
from gtdsweep.learners.reach import refusing_outside_state
from gtdsweep.learners.schemes import Scheme
from gtdsweep.learners.trial import Trial, try_rule

ENGINES = ("auto", "numba", "numpy")


def prepare(learner: Learner, engine: str = "auto") -> "PreparedLearner":
    """Try a learner's rule, and raise an `InputError` if it is not sound. An edited rule is prepared anew."""
    return (_prepare_built_in if is_built_in(learner) else _prepare)(learner).on(engine)


@dataclass(frozen=True, eq=False)
class PreparedLearner:
    """It keeps the programs and loops that are made for it. A pickled copy makes its own."""

    learner: Learner
    is_built_in: bool
    trial: Trial
    requested_engine: str = "auto"
    sparse_engine: SparseEngine = field(default_factory=SparseEngine)
    _compiled_engine: CompiledEngine = field(default_factory=CompiledEngine)
    _by_scheme: dict[Scheme, Learner] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return self.learner.name

    @property
    def fields(self) -> frozenset[str]:
        """The values of a step that the rule is known to read, by their names on `s`."""
        return self.trial.fields

    @property
    def why_not_compiled(self) -> str | None:
        return self.trial.why_not_compiled

    @cached_property
    def identity(self) -> str:
        """A built-in's name and version, or a digest of what any other learner computes."""
        if self.is_built_in:
            return self.name + (f"@{self.learner.version}" if self.learner.version > 1 else "")
        return identify(self.learner, is_traced=not self.why_not_compiled)

    @property
    def engine(self) -> str:
        """`numba` or `numpy`."""
        return "numpy" if self.why_not_compiled or self.requested_engine == "numpy" else "numba"

    @property
    def needs_probabilities(self) -> bool:
        """Whether it cannot run without π and μ."""
        return not self.fields.isdisjoint(("pi", "mu"))

    @property
    def takes_probabilities(self) -> bool:
        """Whether to give it π and μ where there are any. A rule that is not traced may read them late."""
        return self.needs_probabilities or bool(self.why_not_compiled and self.learner.has_users_code)

    def on(self, engine: str) -> "PreparedLearner":
        """Return the same learner, to run on this engine if it can."""
        if engine not in ENGINES:
            raise InputError(f"There is no engine {engine!r}. {suggest(engine, ENGINES)}")
        return self if engine == self.requested_engine else replace(self, requested_engine=engine)

    def notify_if_slow(self) -> None:
        """Say why the rule runs more slowly than its user would expect, if it does."""
        if self.engine == "numba" or self.learner.own_engine:
            return
        if self.trial.why_not_batched:
            notify(unbatched_notice(self.learner, self.trial.why_not_batched))
        elif self.requested_engine == "numba" or (
            self.requested_engine == "auto" and not self.learner.has_matrices
        ):
            notify(f"{self.name} runs on the slower NumPy engine. {self.why_not_compiled}")

    def check_samples(self, steps: Transitions) -> None:
        """Refuse steps that lack a value that the rule reads."""
        needed = self.fields | ({"second_next_phi"} if self.learner.double_sampling else set())
        for name, each in FIELDS.items():
            if each.name in needed and getattr(steps, name) is None:
                raise lacking_field(self.name, each.name)

    def guarded(self) -> AbstractContextManager[object]:
        """Return a context for its batches to run in. A trial cannot take every path that a long run may."""
        return refusing_outside_state(self.learner) if self.engine == "numpy" else nullcontext()

    def why_dense(self, parameters: NamedArrays) -> str | None:
        """Return why sparse steps cost these cells of one scheme as much as dense ones, if they do."""
        if self.learner.own_engine or self.learner.has_matrices:
            return "it works on dense matrices"
        if self.engine != "numba":
            return "it is on the NumPy engine"
        return self.sparse_engine.why_dense(*self._under_scheme(parameters))

    def cost(self, axes: Mapping[str, Sequence[float]], features: int) -> Cost:
        """Estimate the cost of a dense step in a grid with these axes. Each scheme is a batch of its own."""
        traceless = max(axes.get("lambda", (0,))) == 0
        learners = under_each_scheme(self.learner, axes)
        costs = [self.dense_engine.cost(each, features, traceless=traceless) for each in learners]
        return Cost(fmean(each.per_cell for each in costs), sum(each.per_batch for each in costs))

    def split(self, parameters: NamedArrays, features: int, *, sparse: bool = False) -> list[np.ndarray]:
        """Return groups of rows that can run together in bounded memory."""
        parts, kinds = [], split_by_scheme(self.learner, parameters)
        if sparse and "lambda" in parameters:  # λ decides which engine runs a cell
            has_trace = parameters["lambda"] > 0
            kinds = [part for rows in kinds for part in (rows[~has_trace[rows]], rows[has_trace[rows]])]
        for rows in filter(len, kinds):
            chosen = {name: each[rows] for name, each in parameters.items()}
            engine = self.sparse_engine if sparse and not self.why_dense(chosen) else self.dense_engine
            parts += [rows[part] for part in engine.split(*self._under_scheme(chosen), features)]
        return parts

    def start(
        self,
        parameters: NamedArrays,
        theta0: np.ndarray,
        *,
        sparse: bool = False,
        streams: int = 1,
        steps: int = 1,
    ) -> Batch:
        """Return a batch of these configurations, which must be one of the parts that `split` gives.

        `sparse` says whether the steps that it will be fed are. If there are several `streams` of so many
        `steps` to learn from, the batch's own `streams` says how many of them it takes.
        """
        learner, values = self._under_scheme(parameters)
        check_memory(learner, {name: each.max() for name, each in values.items()}, len(theta0))
        if not sparse:
            return self.dense_engine.start_streams(learner, values, theta0, streams, steps)
        if self.why_dense(parameters):
            return DensifiedBatch(self.dense_engine.start(learner, values, theta0), values)
        return self.sparse_engine.start(learner, values, theta0)

    @property
    def dense_engine(self) -> Engine:
        if self.engine == "numba":
            return self._compiled_engine
        return self.learner.own_engine or NumpyEngine(is_batched=not self.trial.why_not_batched)

    def _under_scheme(self, parameters: NamedArrays) -> tuple[Learner, NamedArrays]:
        """Each scheme has one learner, by which the engines find its loops."""
        learner, values = under_scheme(self.learner, parameters)
        return self._by_scheme.setdefault(learner.scheme, learner), values

    def __reduce__(self) -> tuple[Any, ...]:
        return PreparedLearner, (self.learner, self.is_built_in, self.trial, self.requested_engine)


def check_memory(learner: Learner, largest: Mapping[str, float], features: int, workers: int = 1) -> None:
    """Refuse a learner if this machine cannot hold one cell of it in each of so many workers."""
    needed = (learner.own_engine or NumpyEngine()).least_bytes(learner, largest, features)
    usable, limiter = usable_memory(), "this machine has"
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


def _prepare(learner: Learner) -> PreparedLearner:
    with refusing_outside_state(learner) as has_effects:
        trial = try_rule(learner, has_effects=has_effects)
    return PreparedLearner(learner, is_built_in(learner), trial)


_prepare_built_in = cache(_prepare)  # a built-in never changes
