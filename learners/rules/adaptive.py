"""Forms of TD that choose their own step sizes. Their sources are on-policy, so the use of ρ is ours."""

import numpy as np

from gtdsweep.core.parameters import Parameter
from gtdsweep.learners.learner import ADAPTIVE, OFF_POLICY, Learner
from gtdsweep.learners.rule import Quantity, Step, Update, Vector, dot
from gtdsweep.learners.rules.td import OWN_TRACE


def implicit_td(s: Step) -> Update:
    """Implicit TD, which shortens a step that would overshoot (Tamar et al. 2014).

    θ ← θ + αₖδe/(1 + αₖ·eᵀu), where u is the trace before this step's ρ, so that e = ρu

    This solves θ⁺ = θ + αₖ(δ − uᵀ(θ⁺ − θ))e, so a large α gives a bounded step. On-policy it agrees with the
    average-reward form of Kim, Cho and Laber (2025). The places where ρ enters are our own choice.
    """
    unweighted = s.gamma * s.lambda_ * s.trace + s.phi
    trace = s.rho * unweighted
    return Update(s.delta / (1 + s.alpha * dot(trace, unweighted)) * trace, trace=trace)


def tidbd(s: Step) -> Update:
    """TIDBD, which learns a step size for each feature (Kearney et al. 2018).

    a ← a⊙exp(meta·ρδ·φ⊙m), then θ ← θ + δ·a⊙e and m ← m⊙max(0, 1 − a⊙φ⊙e) + δ·a⊙e

    The step sizes a start at α, and with `meta: 0` it is `td`. a and m carry over between episodes. The
    source is on-policy, so the places where ρ enters are our own choice.
    """
    gain = s.gain * np.exp(s.meta * s.rho * s.delta * (s.phi * s.memory))
    return _gained(s, gain, s.phi * s.e)


def autotidbd(s: Step) -> Update:
    """TIDBD with a normalised meta-step, and step sizes that never overshoot (Kearney et al. 2019).

    x = ρδ·d⊙m        s ← max(|x|, s + a⊙d⊙e⊙(|ρδ·φ⊙m| − s)/τ)        a ← a⊙exp(meta·x/s)
    a ← a/max(1, aᵀ(d⊙e))        θ ← θ + δ·a⊙e        m ← m⊙max(0, 1 − a⊙d⊙e) + δ·a⊙e

    These run in order, 0/0 is 0, and the rest is as in `tidbd`. A step never reverses the sign of its own δ.
    Public versions use the previous step's trace, which loses that bound.
    """
    overlap, error = s.difference * s.e, s.rho * s.delta
    slope = error * (s.difference * s.memory)
    pull = s.alpha / s.tau * (s.gain * overlap) * (np.abs(error * (s.phi * s.memory)) - s.normaliser)
    normaliser = np.maximum(np.abs(slope), s.normaliser + pull)
    gain = s.gain * np.exp(s.meta * np.where(normaliser, slope / normaliser, 0.0))
    return _gained(s, gain / np.maximum(1, s.alpha * dot(gain, overlap)), overlap, normaliser=normaliser)


def _gained(s: Step, gain: Quantity, overlap: Quantity, **variables: Quantity) -> Update:
    """Each feature's step size is α times its gain. `memory` is how its weight depends on that step size."""
    direction = s.delta * (gain * s.e)
    memory = s.memory * np.maximum(0, 1 - s.alpha * (gain * overlap)) + s.alpha * direction
    return Update(direction, gain=gain, memory=memory, **variables)


IMPLICIT_TD = Learner("implicit-td", implicit_td, variables=[OWN_TRACE], claims=OFF_POLICY, family=ADAPTIVE)
TIDBD = Learner(
    "tidbd",
    tidbd,
    variables=[Vector("gain", initial=1), Vector("memory")],
    parameters=[Parameter("meta", default=0.01, low=0)],
    without=["decay"],
    claims=OFF_POLICY,
    family=ADAPTIVE,
)
AUTOTIDBD = TIDBD.variant(
    "autotidbd",
    rule=autotidbd,
    variables=[*TIDBD.variables, Vector("normaliser")],
    parameters=[*TIDBD.parameters, Parameter("tau", default=1e4, low=0, open_low=True)],
    claims=OFF_POLICY,
)
