"""Regularised off-policy TD."""

import numpy as np

from gtdsweep.learners.learner import Learner
from gtdsweep.learners.rule import KAPPA, Step, Update, Vector, dot, soft_threshold


def ro_td(s: Step) -> Update:
    """RO-TD: TDC's equations as a saddle point with an L1 penalty (Liu, Mahadevan and Liu 2012)."""
    direction = -s.difference * (s.kappa * dot(s.e, s.p) + dot(s.e, s.q))
    w = s.w - s.alpha * (s.kappa * dot(s.phi, s.p) * s.phi + s.c * dot(s.next_phi, s.q) * s.e)
    p = s.p - s.alpha * s.kappa * (s.delta * s.e - s.phi * dot(s.phi, s.w))
    q = s.q - s.alpha * (s.delta * s.e - s.c * dot(s.e, s.w) * s.next_phi)
    shrink = 1 / np.maximum(1, np.sqrt(dot(p, p) + dot(q, q)))
    return Update(direction, w=soft_threshold(w, s.alpha * s.eta), p=shrink * p, q=shrink * q)


RO_TD = Learner(
    "ro-td",
    ro_td,
    variables=[Vector("w"), Vector("p"), Vector("q")],
    parameters=[KAPPA],
    prox=soft_threshold,
    averaged=True,
)
