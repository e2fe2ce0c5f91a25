"""A finite MDP as a kind of problem, scored by its exact errors."""

from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from gtdsweep.core.constants import Constants, policy_constants
from gtdsweep.core.exceptions import InputError, blame_place
from gtdsweep.core.sparse import as_csr, is_sparse, most_active
from gtdsweep.envs.definition import Definition, digest_of
from gtdsweep.envs.exact.solution import Solution
from gtdsweep.envs.exact.truth import NoiseMoments, Truth
from gtdsweep.envs.finite.chain import Chain
from gtdsweep.envs.finite.checks import filled
from gtdsweep.envs.finite.mdp import FiniteMDP, digest_arrays
from gtdsweep.envs.finite.model import FiniteModel
from gtdsweep.envs.finite.sampler import FiniteSampler, RegionSampler
from gtdsweep.envs.sampling.noise import Noise, fixed_columns, with_fresh_noise
from gtdsweep.envs.sampling.normalisation import normalised_moments, unit_rows
from gtdsweep.envs.sampling.sampler import Sampler


@dataclass(frozen=True, eq=False)
class FiniteDefinition(Definition):
    mdp: FiniteMDP
    uniform: bool = False  # whether each step starts from a state that is drawn uniformly
    name: str = ""  # starts the messages about a user's problem

    @property
    def theta0(self) -> np.ndarray:
        return self.mdp.theta0

    @property
    def active(self) -> int | None:
        return most_active(self.mdp.features) if is_sparse(self.mdp.features) else None

    @property
    def has_probabilities(self) -> bool:
        return True

    @property
    def constants(self) -> Constants:
        states = self._chain.visited
        return policy_constants(self.mdp.target[states], self.mdp.behaviour[states])

    @property
    def prediction(self) -> str:
        return digest_arrays(self.mdp, leaving=("features", "theta0"))

    def digest_values(self) -> str:
        arrays = digest_arrays(self.mdp)
        return digest_of(arrays, "uniform") if self.uniform else arrays

    def check_noise(self, noise: Noise) -> None:
        """A finite MDP can have every kind of noise."""

    def solve(self, noise: Noise) -> tuple[Sampler, Truth]:
        sampler, truth = self._with_noise(noise)
        return sampler if self.mdp.region.all() else RegionSampler(sampler), truth

    def _with_noise(self, noise: Noise) -> tuple[Sampler, Truth]:
        solution, sigma = self._solution, noise.sigmas
        if noise.mode == "fresh" and not noise.normalize:
            return with_fresh_noise(self._sampler, sigma), Truth.with_fresh_noise(solution, sigma)
        if noise.mode == "fixed" or not (sigma**2).any():
            return self._with_wider_table(sigma, noise.normalize)
        return self._with_normalised_noise(sigma)

    def _with_wider_table(self, sigma: np.ndarray, normalize: bool) -> tuple[Sampler, Truth]:
        own = self._table
        features = np.ascontiguousarray(np.hstack([own, fixed_columns(len(own), sigma)]))
        features = unit_rows(features) if normalize else features
        solution = FiniteModel.of(self._chain, features).solution()
        table = as_csr("features", features) if is_sparse(self.mdp.features) else features
        return replace(self._sampler, features=table), Truth.with_fresh_noise(solution, np.zeros(0))

    def _with_normalised_noise(self, sigma: np.ndarray) -> tuple[Sampler, Truth]:
        chain, features = self._chain, self._table
        gain, spread, variance = normalised_moments(features[chain.states], sigma)
        moments = NoiseMoments(chain.visits @ variance, chain.arrivals @ variance, max_squared_norm=1.0)
        truth = Truth(FiniteModel(chain, features, gain, spread).solution(), moments)
        return with_fresh_noise(self._sampler, sigma, normalize=True), truth

    @cached_property
    def _table(self) -> np.ndarray:
        return filled(self.mdp.features)

    @cached_property
    def _sampler(self) -> FiniteSampler:
        return FiniteSampler.of(self.mdp, self.uniform)

    @cached_property
    def _chain(self) -> Chain:
        with blame_place(self.name) if self.name else nullcontext():
            chain = Chain(self.mdp, self.uniform)
            if not self._table[chain.visited].any():
                raise InputError(
                    "features is zero in every state that is visited, so there is nothing to learn."
                )
        return chain

    @cached_property
    def _solution(self) -> Solution:
        return FiniteModel.of(self._chain, self._table).solution()
