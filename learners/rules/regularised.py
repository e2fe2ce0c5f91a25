"""Forms of TDC with an L1 penalty, other than thresholding each step."""

import numpy as np

from gtdsweep.learners.learner import CONVERGENT, GRADIENT, Learner
from gtdsweep.learners.rule import ETA, KAPPA, Quantity, Step, Update, Vector, dot, soft_threshold
from gtdsweep.learners.rules.gradient import W, tdc
from gtdsweep.learners.schemes import Move, Scheme


def ro_td(s: Step) -> Update:
    """RO-TD: TDC's equations as a saddle point with an L1 penalty (Liu, Mahadevan and Liu 2012).

    θ ← soft(θ − αₖ(κ·eᵀp + eᵀq)d, αₖη)              p ← p − αₖκ(δe − (φᵀw)φ)
    w ← soft(w − αₖ(κ(φᵀp)φ + c(φ′ᵀq)e), αₖη)        q ← q − αₖ(δe − c(eᵀw)φ′)

    The duals (p, q) start at 0, and are projected on to the unit ball after each step. The iterates circle
    the solution, so it reports their αₖ-weighted mean. `average: false` reports the last, which is sparse.
    """
    # The duals are kept as they were before projection onto the unit ball. Projecting them here, and not at
    # the end of the last step, lets their norm share a pass over the features with the other dot products.
    shrink = 1 / np.maximum(1, np.sqrt(dot(s.p, s.p) + dot(s.q, s.q)))
    p, q = shrink * s.p, shrink * s.q
    w = s.w - s.alpha * (s.kappa * dot(s.phi, p) * s.phi + s.c * dot(s.next_phi, q) * s.e)
    return Update(
        -s.difference * (s.kappa * dot(s.e, p) + dot(s.e, q)),
        w=soft_threshold(w, s.alpha * s.eta),
        p=p - s.alpha * s.kappa * (s.delta * s.e - s.phi * dot(s.phi, s.w)),
        q=q - s.alpha * (s.delta * s.e - s.c * dot(s.e, s.w) * s.next_phi),
    )


RO_TD = Learner(
    "ro-td",
    ro_td,
    variables=[Vector("w"), Vector("p"), Vector("q")],
    parameters=[KAPPA],
    prox=soft_threshold,
    averaged=True,
    claims=CONVERGENT,
    family=GRADIENT,
)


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
