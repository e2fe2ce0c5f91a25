"""Least-squares methods. Sherman–Morrison updates keep a step at O(features²)."""

import numpy as np

from gtdsweep.core.parameters import Parameter
from gtdsweep.learners.learner import CONVERGENT, MATRIX, OFF_POLICY, Learner
from gtdsweep.learners.rule import Matrix, Quantity, Step, Update, Vector, dot, outer

EPSILON = Parameter("epsilon", default=1e-3, low=0, open_low=True)
SCALED_INVERSE = Matrix("scaled_inverse", initial=1)  # ε(εI + Σuvᵀ)⁻¹


def lstd(s: Step) -> Update:
    """LSTD(λ): solves the sampled fixed-point equation (Bradtke and Barto 1996; Boyan 2002).

    Â = εI + Σe·dᵀ        b̂ = Σre        θ = Â⁻¹b̂
    """
    scaled_inverse = with_term(s, s.e, s.difference)
    b = s.b + s.reward * s.e
    return Update(np.matvec(scaled_inverse, b) / s.epsilon - s.theta, scaled_inverse=scaled_inverse, b=b)


def lspe(s: Step) -> Update:
    """LSPE(λ): moves towards the sampled projected Bellman image (Nedić and Bertsekas 2003).

    Ĉ = εI + Σφφᵀ        θ ← θ + αĈ⁻¹(b̂ − Âθ), with the Â and b̂ of lstd
    """
    scaled_inverse = with_term(s, s.phi, s.phi)
    a = s.a + outer(s.e, s.difference)
    b = s.b + s.reward * s.e
    residual = b - np.matvec(a, s.theta) - s.epsilon * s.theta
    return Update(np.matvec(scaled_inverse, residual) / s.epsilon, scaled_inverse=scaled_inverse, a=a, b=b)


def with_term(s: Step, u: Quantity, v: Quantity) -> Quantity:
    """Return the scaled inverse once uvᵀ has joined the sum."""
    left, right = np.matvec(s.scaled_inverse, u), np.vecmat(v, s.scaled_inverse)
    return s.scaled_inverse - outer(left / (s.epsilon + dot(right, u)), right)


LSTD = Learner(
    "lstd",
    lstd,
    variables=[SCALED_INVERSE, Vector("b")],
    parameters=[EPSILON],
    without=["alpha", "decay"],
    claims=CONVERGENT,
    family=MATRIX,
)
LSPE = Learner(
    "lspe",
    lspe,
    variables=[SCALED_INVERSE, Matrix("a"), Vector("b")],
    parameters=[Parameter("alpha", low=0, high=1, open_low=True), EPSILON],
    without=["decay"],
    claims=OFF_POLICY,
    family=MATRIX,
)
