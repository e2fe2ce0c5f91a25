"""One step of a learner run on symbols. The compiler lowers the result, and identity takes its digest."""

from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from gtdsweep.core.transitions import STEP_VECTORS
from gtdsweep.learners.blame import quietly
from gtdsweep.learners.engines.batch import sample_names
from gtdsweep.learners.engines.compiled.symbols import NotCompilable, Path, Symbol, apply, is_vector, operand
from gtdsweep.learners.learner import Learner
from gtdsweep.learners.rule import dot, soft_threshold
from gtdsweep.learners.schemes import over_root

MOST_PATHS = 16  # through a rule's branches

Updates = dict[str, Symbol | float]  # the next value of each variable
_OUR_OPERATIONS: dict[str, Any] = {
    "sum": lambda x: dot(x, 1.0),
    "soft_threshold": soft_threshold,
    "over_root": over_root,
}


@dataclass(frozen=True, eq=False)
class Recording:
    updates: Updates
    report: Symbol

    def evaluate(self, *values: Mapping[str, np.ndarray]) -> dict[str, Any]:
        """Return the next state, given a sample and rows of parameters and of state."""
        inputs = dict(zip(("sample", "parameter", "state"), values, strict=True))

        @cache
        def value(symbol: Symbol) -> Any:
            if symbol.operation in inputs:
                return inputs[symbol.operation][symbol.operands[0]]
            function = _OUR_OPERATIONS.get(symbol.operation) or getattr(np, symbol.operation)
            return 1.0 * function(*[value(x) if isinstance(x, Symbol) else x for x in symbol.operands])

        return {name: value(x) if isinstance(x, Symbol) else x for name, x in self.updates.items()}


def record(learner: Learner, *, traceless: bool, may_branch: bool = True) -> Recording:
    """Run the learner on symbols, once for each path through its branches. With `traceless`, λ is 0."""
    if learner.has_matrices:
        raise NotCompilable("A Matrix cannot be compiled.")
    sample = {name: Symbol.input("sample", name, name in STEP_VECTORS) for name in sample_names(learner)}
    state = {v.name: Symbol.input("state", v.name, v.ndim == 1) for v in learner.all_variables}
    symbols = {p.name: Symbol.input("parameter", p.name, False) for p in learner.all_parameters}
    parameters = {**symbols, "lambda": 0.0} if traceless else symbols
    paths: list[Path] = []

    def joined(first_branches: list[bool]) -> Updates:
        """Return the updates of all the paths that start so, each chosen by `where`."""
        if len(paths) == MOST_PATHS:
            raise NotCompilable(
                f"Over {MOST_PATHS} paths through its branches cannot be compiled; np.where can."
            )
        paths.append(path := Path(list(first_branches), MOST_PATHS if may_branch else 0))
        new = path.follow(learner.advance, sample, parameters, state)
        updates = {name: operand(value) for name, value in new.items()}
        for depth in reversed(range(len(first_branches), len(path.tests))):
            others = joined([*path.branches[:depth], False])
            for name in [name for name in updates if updates[name] is not others[name]]:
                updates[name] = apply("where", path.tests[depth], updates[name], others[name])
        return updates

    with quietly() if learner.has_users_code else nullcontext():
        updates = joined([])
    # Such a rule has its cells stored as NumPy rounds them, and compiling it would run them all again.
    limits = [limit for path in paths for limit in path.shared_forms]
    if limits and not traceless and not any(path.has_own_forms for path in paths):
        raise limits[0]
    if any(is_vector(updates[name]) for name, ndim in learner.ndims.items() if not ndim):
        raise NotCompilable("A Scalar cannot hold a vector.")
    return Recording(updates, learner.report(parameters, state))
