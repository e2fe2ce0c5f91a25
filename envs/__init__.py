"""Problems, from a name to samples and scores.

A name or an object stands for an `Environment`, which is a family of problems. Its options choose a
`Definition`, which is that problem's arrays, unsolved. With noise and θ₀, it solves to a `Problem`.
"""

from gtdsweep.envs.catalogue import ENVIRONMENTS, find_environment, make_problem
from gtdsweep.envs.definition import Definition
from gtdsweep.envs.environment import Environment
from gtdsweep.envs.exact.quadratic import Quadratic
from gtdsweep.envs.exact.truth import METRICS
from gtdsweep.envs.finite.mdp import FiniteMDP
from gtdsweep.envs.limits import MAX_FEATURES, MAX_STATES, MAX_TRANSITIONS
from gtdsweep.envs.problem import Problem
from gtdsweep.envs.sampling.noise import NOISE_KINDS, Noise

__all__ = [
    "ENVIRONMENTS",
    "MAX_FEATURES",
    "MAX_STATES",
    "MAX_TRANSITIONS",
    "METRICS",
    "NOISE_KINDS",
    "Definition",
    "Environment",
    "FiniteMDP",
    "Noise",
    "Problem",
    "Quadratic",
    "find_environment",
    "make_problem",
]
