"""Regularised dual averaging, which thresholds the sum of all directions and not each step."""

import numpy as np

from gtdsweep.learners.learner import CONVERGENT, GRADIENT, Learner
from gtdsweep.learners.rule import ETA, KAPPA, Quantity, Step, Update, Vector, soft_threshold
from gtdsweep.learners.rules.gradient import W, tdc
from gtdsweep.learners.schemes import Move, Scheme


def tdc_rda(s: Step) -> Update:
    """TDC by dual averaging, whose weights stay at exactly 0 (after Qin, Li and Janoos 2014).

    S ← S + Δ, with the Δ and w of tdc        θ ← soft(θ₀ + αS/√k, αη√k)

    It has the objective of `tdc-ist`, but a noisy step seldom moves a weight off 0. `decay` acts on w alone.
    Since θ's steps shrink as 1/√k, it wants a larger α and a smaller κ than `tdc`. The use of TDC's
    directions and the step α/√k are our own choice, and have not been compared with the paper's equations.
    """
    update, root = tdc(s), np.sqrt(s.k)
    alpha = s.alpha * (1 + s.decay * s.age)  # only w's step decays
    start, total = np.where(s.k == 1, s.theta, s.start), s.total + update.direction
    theta = soft_threshold(start + alpha / root * total, alpha * s.eta * root)
    w = s.w + s.kappa * s.alpha * update.variables["w"].direction
    return Update(theta - s.theta, start=start, total=total, w=w)


def whole_step(s: Step, size: Quantity, direction: Quantity) -> Move:
    """The rule gives θ's whole change. Dividing that by α and multiplying again would spoil its zeros."""
    return Move(1.0, direction)


TDC_RDA = Learner(
    "tdc-rda",
    tdc_rda,
    variables=[W, Vector("start"), Vector("total")],
    parameters=[KAPPA, ETA],
    scheme=Scheme(whole_step),
    claims=CONVERGENT,
    family=GRADIENT,
)
