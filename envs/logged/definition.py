"""A log as a kind of problem."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from gtdsweep.core.constants import Constants, policy_constants
from gtdsweep.core.exceptions import InputError
from gtdsweep.core.processes.footprint import Footprint
from gtdsweep.core.sparse import is_sparse, size_in_bytes
from gtdsweep.envs.definition import digest_arrays_of, digest_of
from gtdsweep.envs.estimated.definition import ObservedDefinition
from gtdsweep.envs.estimated.footprints import log_footprint
from gtdsweep.envs.estimated.sampler import ObservedSampler
from gtdsweep.envs.limits import MAX_SAMPLE_VALUES
from gtdsweep.envs.logged.episodes import Episodes
from gtdsweep.envs.logged.evaluator import LogEvaluator, log_metrics
from gtdsweep.envs.logged.split import Split
from gtdsweep.envs.sampling.noise import Noise
from gtdsweep.envs.sampling.sampler import Steps

_VERSION = 4  # raise it with any change to the split, the order of episodes or the scores


class Log:
    """Logged steps, which problems with different features or γ share."""

    def __init__(self, steps: Steps) -> None:
        self.episodes = Episodes.of(_without_placeholders(steps))
        self._splits: dict[float, Split] = {}

    @cached_property
    def digest(self) -> str:
        return digest_of(_VERSION, digest_arrays_of(self.episodes.steps | {"bounds": self.episodes.bounds}))

    def split(self, gamma: float) -> Split:
        if gamma not in self._splits:
            self._splits[gamma] = Split.of(self.episodes, gamma)
        return self._splits[gamma]


@dataclass(frozen=True, eq=False)
class LoggedDefinition(ObservedDefinition):
    log: Log

    def __post_init__(self) -> None:
        size = int(self.log.episodes.bounds[-1]) // 5 * (self.features.active or self.features.width)
        if size > MAX_SAMPLE_VALUES:
            raise InputError(
                f"The log's scoring rows would have about {size:,} feature values, and the limit is "
                f"{MAX_SAMPLE_VALUES:,}. Use fewer features or rows, or sparse features such as tiles."
            )

    @property
    def metrics(self) -> tuple[str, ...]:
        return log_metrics(self.features.width)

    @property
    def has_probabilities(self) -> bool:
        return "pi" in self.log.episodes.steps

    @property
    def constants(self) -> Constants:
        steps = self.log.episodes.steps
        return policy_constants(steps["pi"], steps["mu"]) if self.has_probabilities else {}

    @property
    def has_second_sample(self) -> bool:
        return "second_next_features" in self.log.episodes.steps

    def digest_values(self) -> str:
        return digest_of(self.log.digest, self.gamma, self.features.identity)

    def footprint(self, metrics: tuple[str, ...]) -> Footprint:
        """Tuning seeds and held-out ones each have their measures."""
        split = self.log.split(self.gamma)
        rows = max(int(part.lengths.sum()) for part in split.scoring)
        found = log_footprint(rows, self.features, metrics * 2)
        return replace(found, held=found.held + sum(map(size_in_bytes, self.log.episodes.steps.values())))

    def solve(self, noise: Noise) -> tuple[ObservedSampler, LogEvaluator]:
        split, features = self.log.split(self.gamma), self.feature_map_with(noise)
        last = LogEvaluator(split, 1, features, noise.sigmas**2)
        sampler = ObservedSampler(self.gamma, split.learning, features, noise.sigmas)
        return sampler, replace(last, part=0, held_out=last)


def _without_placeholders(steps: Steps) -> Steps:
    """What follows an ending is never used, and must not reach a feature map or stretch its range."""
    rows, steps = steps["features"], dict(steps)
    for prefix in () if is_sparse(rows) else ("", "second_"):
        if (name := f"{prefix}next_features") in steps:
            steps[name] = np.where(steps[f"{prefix}terminated"][:, None], rows, steps[name])
    return steps
