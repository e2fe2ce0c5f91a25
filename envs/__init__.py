"""Problems: models, their samples, noise features and exact errors."""

from gtdsweep.envs.catalogue import ENVIRONMENTS, find_environment, make_problem
from gtdsweep.envs.environment import Environment
from gtdsweep.envs.limits import MAX_FEATURES, MAX_STATES, MAX_TRANSITIONS
from gtdsweep.envs.mdp import FiniteMDP
from gtdsweep.envs.problem import Problem
from gtdsweep.envs.quadratic import Quadratic
from gtdsweep.envs.truth import METRICS

__all__ = [
    "ENVIRONMENTS",
    "MAX_FEATURES",
    "MAX_STATES",
    "MAX_TRANSITIONS",
    "METRICS",
    "Environment",
    "FiniteMDP",
    "Problem",
    "Quadratic",
    "find_environment",
    "make_problem",
]
