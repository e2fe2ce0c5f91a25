"""What simulators and logs have in common: observations, a feature map, and no model."""

from dataclasses import dataclass

import numpy as np

from gtdsweep.core.exceptions import InputError
from gtdsweep.envs.definition import Definition
from gtdsweep.envs.features.maps import FeatureMap
from gtdsweep.envs.limits import MAX_FEATURES, MAX_SPARSE_FEATURES
from gtdsweep.envs.sampling.noise import Noise


@dataclass(frozen=True, eq=False)
class ObservedDefinition(Definition):
    gamma: float
    features: FeatureMap

    @property
    def theta0(self) -> np.ndarray:
        return np.zeros(self.features.width)

    @property
    def active(self) -> int | None:
        return self.features.active

    @property
    def max_features(self) -> int:
        return MAX_SPARSE_FEATURES if self.active else MAX_FEATURES

    @property
    def feature_map(self) -> FeatureMap:
        return self.features

    def check_noise(self, noise: Noise) -> None:
        if noise.features and noise.mode == "fixed":
            raise InputError(
                "Fixed noise is drawn once for each state, and this problem has no table of states. "
                "Use `mode: fresh`."
            )
        if noise.features and noise.normalize:
            raise InputError(
                "normalize cannot be combined with noise features here, because the errors would then depend "
                "on the noise that was drawn. Use one or the other."
            )
