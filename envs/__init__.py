"""Problems, from a name to samples and scores.

A name or an object stands for an `Environment`, which is a family of problems. Its options choose a
`Definition`, which is that problem's arrays, unsolved. With noise and θ₀, it solves to a `Problem`.
"""

from gtdsweep.envs.catalogue import make_problem
from gtdsweep.envs.finite.mdp import FiniteMDP
from gtdsweep.envs.problem import Problem

__all__ = ["FiniteMDP", "Problem", "make_problem"]
