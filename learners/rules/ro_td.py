"""Regularised off-policy TD."""

import numpy as np

from gtdsweep.learners.learner import CONVERGENT, GRADIENT, Learner
from gtdsweep.learners.rule import KAPPA, Step, Update, Vector, dot, soft_threshold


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
