"""The learner that is being checked, and how to run it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from gtdsweep.core.transitions import Transitions
from gtdsweep.learners import Learner
from gtdsweep.learners.engines.batch import NamedArrays
from gtdsweep.learners.prepared import PreparedLearner
from gtdsweep.learners.trial import varied


class Verdict(NamedTuple):
    result: Literal["pass", "fail", "warn", "skip"]
    detail: str


@dataclass(frozen=True)
class Subject:
    prepared: PreparedLearner
    values: dict[str, float]  # of every parameter
    given: set[str]  # the parameters that the user chose

    @property
    def learner(self) -> Learner:
        return self.prepared.learner

    @property
    def engines(self) -> list[str]:
        """The engines that can run it. The last is the one that a sweep uses."""
        return ["numpy"] if self.prepared.why_not_compiled else ["numpy", "numba"]

    @cached_property
    def _on(self) -> dict[str, PreparedLearner]:
        return {engine: self.prepared.on(engine) for engine in self.engines}

    def cells(self, count: int, lambda_: float = 0.8) -> NamedArrays:
        """Return configurations with a trace and with stable steps, unless the user chose otherwise."""
        chosen = {"alpha": 0.02, "lambda": lambda_}
        allowed = {name: value for name, value in chosen.items() if self.may_choose(name, value)}
        return varied(self.learner, self.values | allowed, count)

    def may_choose(self, name: str, value: float) -> bool:
        parameters = self.learner.all_parameters
        return name not in self.given and any(p.name == name and p.allows(value) for p in parameters)

    def run(
        self,
        cells: NamedArrays,
        chunks: Sequence[Transitions],
        engine: str = "numpy",
        theta0: np.ndarray | None = None,
    ) -> np.ndarray:
        """Return the weights after each chunk, as chunks × cells × features. θ₀ is 0 by default."""
        start = np.zeros(chunks[0].features.shape[1]) if theta0 is None else theta0
        batch, weights = self._on[engine].start(cells, start), []
        for chunk in chunks:
            batch.feed(chunk)
            weights.append(np.array(batch.advance(0, len(chunk))))
        return np.array(weights)

    def configuration(self, cells: NamedArrays, row: int) -> dict[str, float | str]:
        return {p.name: p.shown(cells[p.name][row]) for p in self.learner.all_parameters}


def split(data: Transitions, steps: int) -> list[Transitions]:
    return [data[first : first + steps] for first in range(0, len(data), steps)]
