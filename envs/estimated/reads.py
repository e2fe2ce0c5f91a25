"""What a problem's own code has read as it ran."""

from gtdsweep.core.user_code.reads import Reads, merge
from gtdsweep.core.user_code.snapshot import Snapshot
from gtdsweep.envs.estimated.sampler import ObservedSampler
from gtdsweep.envs.features.maps import Normalised
from gtdsweep.envs.features.own import OwnFeatures
from gtdsweep.envs.problem import Problem


def reads_of(problem: Problem) -> Reads:
    """A finite problem has none, because it is named by its arrays and runs no more of the user's code."""
    reads: Reads = {}
    for code in _code_of(problem):
        merge(reads, code.reads)
    return reads


def _code_of(problem: Problem) -> list[Snapshot]:
    if not isinstance(problem.sampler, ObservedSampler):
        return []
    features = problem.sampler.features
    features = features.inner if isinstance(features, Normalised) else features
    own = [features.code] if isinstance(features, OwnFeatures) else []
    return [*own, problem.simulator.env] if problem.simulator else own
