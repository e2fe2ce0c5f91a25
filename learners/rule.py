"""The parts that an update rule is written with.

A rule is a pure function from a `Step` to an `Update`, in plain NumPy arithmetic. The NumPy engine calls
it on arrays with a row for each cell; the compiled engine calls it once, on symbols, and writes a loop.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import singledispatch
from types import SimpleNamespace
from typing import Any

import numpy as np

from gtdsweep.core.exceptions import InputError, suggest
from gtdsweep.core.parameters import Parameter

Quantity = Any  # a number or a vector: an array on NumPy, a symbol when compiling

ALPHA = Parameter("alpha", low=0, open_low=True)
KAPPA = Parameter("kappa", default=1.0, low=0, open_low=True)
ETA = Parameter("eta", default=0.0, low=0)
NU = Parameter("nu", default=0.0, low=0, high=1)
LAMBDA = Parameter("lambda", default=0.0, low=0, high=1)
DECAY = Parameter("decay", default=0.0, low=0)
AVERAGE = Parameter("average", default=True)

# No parameter or variable may have one of these names. Never add to them, since users' rules would break.
RESERVED_NAMES = frozenset({
    "phi", "next_phi", "difference", "reward", "gamma", "rho", "second_next_phi", "second_rho", "k",
    "lambda_", "theta", "e", "delta", "c", "age", "continues", "truncated", "td_error",
})  # fmt: skip
PROBABILITIES = ("pi", "mu")
THETA0 = "theta0"


class ReadsProbability(AttributeError):
    """A rule read π or μ, which a step has only for a rule that is known to need them."""


@dataclass(frozen=True)
class Variable:
    """Something that a rule keeps between steps. An `episodic` one becomes 0 when an episode ends."""

    name: str
    initial: float | str = 0.0
    episodic: bool = False

    @property
    def first(self) -> float | str:
        """`initial`, with any number as a float."""
        return THETA0 if str(self.initial) == THETA0 else float(self.initial)


class Scalar(Variable):
    """A variable that holds one number."""


class Vector(Variable):
    """A variable that holds a number for each feature. With `initial="theta0"` it starts as θ does."""


class Matrix(Variable):
    """A square matrix that starts as `initial` times the identity. A rule with one runs on NumPy only."""


class Step(SimpleNamespace):
    """What a rule can read: the names below, its parameters, and its variables as they were before.

    A rule's own parameter or variable hides any attribute of the same name that is not in `RESERVED_NAMES`.
    """

    phi: Quantity
    next_phi: Quantity  # 0 after a terminated step
    difference: Quantity  # φ − γφ′, worked out once for all cells
    reward: Quantity
    gamma: Quantity
    rho: Quantity
    terminated: Quantity  # 1 if this step ends in a terminal state, and otherwise 0
    pi: Quantity  # the target's probability of the action taken
    mu: Quantity  # the behaviour's
    second_next_phi: Quantity  # these two with `double_sampling` only
    second_rho: Quantity
    k: Quantity  # 1, 2, …, across episodes
    alpha: Quantity  # this step's size, after any decay
    lambda_: Quantity
    theta: Quantity
    e: Quantity  # the trace ρ(γλe + φ), this step included
    delta: Quantity
    c: Quantity  # γ(1 − λ), or γ on a truncated step

    def td_error(self, theta: Quantity) -> Quantity:
        return self.reward - dot(theta, self.difference)

    def along(self, direction: Quantity) -> "Along":
        """Mark a direction for auxiliary weights, as in `Update(direction, w=s.along(w_direction))`."""
        return Along(self, direction)

    def __getattr__(self, name: str) -> Quantity:
        if name in PROBABILITIES:
            raise ReadsProbability(
                f"s.{name} is there only for a rule that reads it at every step, before any if."
            )
        raise AttributeError(f"a step has no {name!r}. {suggest(name, vars(self))}")

    def __setattr__(self, name: str, value: Quantity) -> None:
        raise AttributeError(f"s.{name} is read-only.")


class ReadsAlpha(InputError):
    """A rule has α in its update, which a scheme that chooses the steps cannot honour."""


class StepWithoutAlpha(Step):
    """What a rule reads when a scheme chooses the steps."""

    @property
    def alpha(self) -> Quantity:
        raise ReadsAlpha("The rule uses α itself, but a step-size scheme must be the one to apply it.")


@dataclass(frozen=True, eq=False)
class Along:
    """A direction for auxiliary weights. Their step is κ times θ's, or the same if the learner has no κ."""

    step: Step
    direction: Quantity

    @property
    def size(self) -> Quantity:
        return self.step.kappa * self.step.alpha if "kappa" in vars(self.step) else self.step.alpha


class Update:
    """What a rule returns: the direction Δ for θ, and a keyword for each variable that changes.

    A keyword gives either the variable's next value, or `s.along(direction)` for the step scheme to apply.
    """

    def __init__(self, direction: Quantity, /, **variables: Quantity) -> None:
        self.direction = direction
        self.directions = {name: each for name, each in variables.items() if isinstance(each, Along)}
        self.next_values = {name: each for name, each in variables.items() if not isinstance(each, Along)}

    @property
    def variables(self) -> dict[str, Quantity]:
        """The next values, for a rule that builds on another's update. Directions become plain steps."""
        while self.directions:
            name, along = self.directions.popitem()
            self.next_values[name] = getattr(along.step, name) + along.size * along.direction
        return self.next_values


Rule = Callable[[Step], Update]


def dot(a: Quantity, b: Quantity) -> Quantity:
    """Return the inner product of two vectors, separately for each cell."""
    # Unlike BLAS, a sum along the last axis rounds alike for any number of cells.
    return np.sum(a * b, axis=-1, keepdims=True)


def outer(a: Quantity, b: Quantity) -> Quantity:
    """Return the matrix abᵀ, separately for each cell."""
    return a[..., :, None] * b[..., None, :]


@singledispatch
def soft_threshold(x: Quantity, threshold: Quantity) -> Quantity:
    """Return sign(x)·max(|x| − threshold, 0), for a threshold of 0 or more."""
    return x - np.clip(x, -threshold, threshold)
