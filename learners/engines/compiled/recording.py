"""One step of a learner run on symbols. The compiler lowers the result, and identity takes its digest."""

from contextlib import nullcontext
from dataclasses import dataclass

from gtdsweep.core.user_code.blame import prints_to_stderr
from gtdsweep.learners.engines.batch import SAMPLE_VECTORS, sample_names
from gtdsweep.learners.engines.compiled.symbols import NotCompilable, Symbol, operand
from gtdsweep.learners.learner import Learner
from gtdsweep.learners.rule import Vector


@dataclass(frozen=True, eq=False)
class Recording:
    updates: dict[str, Symbol | float]  # the next value of each variable
    report: Symbol


def record(learner: Learner, *, traceless: bool) -> Recording:
    """Run the learner on symbols. With `traceless`, λ is the constant 0."""
    if learner.has_matrices:
        raise NotCompilable("A Matrix cannot be compiled.")
    sample = {name: Symbol("sample", (name,), name in SAMPLE_VECTORS) for name in sample_names(learner)}
    state = {v.name: Symbol("state", (v.name,), isinstance(v, Vector)) for v in learner.all_variables}
    symbols = {p.name: Symbol("parameter", (p.name,), False) for p in learner.all_parameters}
    parameters = {**symbols, "lambda": 0.0} if traceless else symbols
    with prints_to_stderr() if learner.has_users_code else nullcontext():
        new = learner.advance(sample, parameters, state)
    updates = {name: operand(value) for name, value in new.items()}
    return Recording(updates, learner.report(parameters, state))
