"""Residual gradient (Baird 1995)."""

from gtdsweep.learners.learner import CONVERGENT, RESIDUAL, Learner
from gtdsweep.learners.rule import Step, Update


def rg(s: Step) -> Update:
    """Residual gradient on one sample: descends the MSTDE (Baird 1995).

    Δ = ρδd
    """
    return Update(s.rho * s.delta * s.difference)


def rg_double(s: Step) -> Update:
    """Residual gradient on two independent successors: descends the MSBE (Baird 1995).

    Δ = ρδ(φ − γρ₂φ₂′), where ρ₂ and φ₂′ belong to a second successor of the same state
    """
    return Update(s.rho * s.delta * (s.phi - s.gamma * s.second_rho * s.second_next_phi))


RG = Learner("rg", rg, without=["lambda"], claims=CONVERGENT, family=RESIDUAL)
RG_DOUBLE = RG.variant("rg-double", rule=rg_double, double_sampling=True, claims=CONVERGENT)
