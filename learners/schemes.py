"""Step-size schemes, which move the weights along a rule's direction Δ, entry by entry.

The auxiliary weights w have their own m and v, and the step καₖ. All of these start at 0, and carry over
between episodes. 10⁻⁸ is added to each root. A thresholded form shrinks each feature by η times its own step
size, so a steady scheme does not move the optimum for η. A feature whose direction has always been 0 takes no
step, which is our own choice: otherwise `gtd2-ist`, whose first Δ is 0, would wipe out θ₀ at once.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import singledispatch

import numpy as np

from gtdsweep.core.parameters import Parameter
from gtdsweep.learners.rule import Quantity, Scalar, Step, Variable, Vector

_FLOOR = 1e-8  # under the root mean square that divides a step


@dataclass(frozen=True, eq=False)
class Move:
    """The weights change by `size` × `direction`, and θ is then thresholded by `size` × η.

    `memory` holds the next values of the variables that the scheme keeps. A scheme that has moved a factor
    from the direction into the size gives the size without it as `proximal_size`, for the threshold.
    """

    size: Quantity
    direction: Quantity
    memory: dict[str, Quantity] = field(default_factory=dict)
    proximal_size: Quantity | None = None


@dataclass(frozen=True)
class Scheme:
    """`move(s, size, direction, **memory)` returns a `Move`.

    Each set of weights has its own copy of every `Vector` in `memory`, and all share each `Scalar`. They
    start at 0 and carry over between episodes.
    """

    move: Callable[..., Move]
    memory: tuple[Variable, ...] = ()

    @property
    def is_adaptive(self) -> bool:
        """Whether it sizes the steps from past directions, so that a rule cannot know them."""
        return bool(self.memory)


def sgd(s: Step, size: Quantity, direction: Quantity) -> Move:
    """The plain step of stochastic approximation (Robbins and Monro 1951).

    θ ← θ + αₖΔ        w ← w + καₖΔw
    """
    return Move(size, direction)


def adagrad(s: Step, size: Quantity, direction: Quantity, v: Quantity) -> Move:
    """Adagrad (Duchi, Hazan and Singer 2011).

    v ← v + Δ²        θ ← θ + αₖΔ/√v
    """
    v = v + direction**2
    return Move(over_root(size, v, _FLOOR), direction, {"v": v})


def rmsprop(s: Step, size: Quantity, direction: Quantity, v: Quantity) -> Move:
    """RMSProp (Tieleman and Hinton 2012).

    v ← β₂v + (1 − β₂)Δ²        θ ← θ + αₖΔ/√v
    """
    v = _average(v, direction**2, s.beta2)
    return Move(over_root(size, v, _FLOOR), direction, {"v": v})


def adam(
    s: Step, size: Quantity, direction: Quantity, m: Quantity, v: Quantity, mass1: Quantity, mass2: Quantity
) -> Move:
    """Adam (Kingma and Ba 2015).

    m ← β₁m + (1 − β₁)Δ        v ← β₂v + (1 − β₂)Δ²        θ ← θ + αₖ(m/(1 − β₁ᵏ))/√(v/(1 − β₂ᵏ))
    """
    # Discounted sums take less work on each feature than the averages, which are the sums over their masses.
    m, v = direction + s.beta1 * m, direction**2 + s.beta2 * v
    mass1, mass2 = 1 + s.beta1 * mass1, 1 + s.beta2 * mass2
    root = np.sqrt(mass2)
    step = over_root(size * root / mass1, v, _FLOOR * root)
    return Move(step, m, {"m": m, "v": v, "mass1": mass1, "mass2": mass2}, proximal_size=step * mass1)


def amsgrad(s: Step, size: Quantity, direction: Quantity, m: Quantity, v: Quantity, peak: Quantity) -> Move:
    """AMSGrad (Reddi, Kale and Kumar 2018), which does not correct its averages for their start at 0.

    m and v are Adam's        v̂ ← max(v̂, v)        θ ← θ + αₖm/√v̂
    """
    m, v = _average(m, direction, s.beta1), _average(v, direction**2, s.beta2)
    peak = np.maximum(peak, v)
    return Move(over_root(size, peak, _FLOOR), m, {"m": m, "v": v, "peak": peak})


def _average(old: Quantity, new: Quantity, beta: Quantity) -> Quantity:
    return beta * old + (1 - beta) * new


@singledispatch
def over_root(size: Quantity, square: Quantity, floor: Quantity) -> Quantity:
    """A feature whose direction has always been 0 gets no step, or the threshold would wipe out its θ₀."""
    return np.where(square, size / (np.sqrt(square) + floor), 0.0)


_M, _V = Vector("m"), Vector("v")

SGD = Scheme(sgd)
# The store holds a scheme as its place here, so a new one goes at the end.
SCHEMES = {
    "sgd": SGD,
    "adagrad": Scheme(adagrad, (_V,)),
    "rmsprop": Scheme(rmsprop, (_V,)),
    "adam": Scheme(adam, (_M, _V, Scalar("mass1"), Scalar("mass2"))),
    "amsgrad": Scheme(amsgrad, (_M, _V, Vector("peak"))),
}

OPTIMIZER = Parameter("optimizer", default="sgd", choices=tuple(SCHEMES))
BETA1 = Parameter(
    "beta1", default=0.9, low=0, high=1, open_high=True, ignored_by=("sgd", "adagrad", "rmsprop")
)
BETA2 = Parameter("beta2", default=0.999, low=0, high=1, open_high=True, ignored_by=("sgd", "adagrad"))
SCHEME_PARAMETERS = {parameter.name: parameter for parameter in (OPTIMIZER, BETA1, BETA2)}
