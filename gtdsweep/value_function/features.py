"""The features that a value function multiplies: the mean of φ, given an observation."""

from dataclasses import replace

import numpy as np

from gtdsweep.core.sparse import Features, as_csr, is_sparse
from gtdsweep.envs import Problem
from gtdsweep.envs.builtin.cart_pole.sampler import CartPoleSampler
from gtdsweep.envs.estimated.sampler import ObservedSampler
from gtdsweep.envs.features.fields import Field
from gtdsweep.envs.features.maps import FeatureMap
from gtdsweep.envs.features.space import Space
from gtdsweep.envs.finite.checks import filled
from gtdsweep.envs.finite.sampler import FiniteSampler, RegionSampler
from gtdsweep.envs.sampling.noise import NoisySampler
from gtdsweep.envs.sampling.normalisation import normalised_moments
from gtdsweep.envs.sampling.sampler import Sampler
from gtdsweep.value_function.function import Computed, States

_CART_POLE = tuple(map(Field, ("angle", "angular_velocity", "position", "velocity")))


def mean_features(problem: Problem) -> FeatureMap:
    """Fresh noise has the mean 0, so it has no columns here."""

    def of(sampler: Sampler) -> FeatureMap:
        match sampler:
            case ObservedSampler():
                return sampler.features
            case FiniteSampler():
                return _states(sampler, problem.feature_map)
            case CartPoleSampler():
                space = Space((4,), np.full(4, -np.inf), np.full(4, np.inf), False, named=_CART_POLE)
                return Computed(space, sampler.features_of, problem.n_real_features)
            case NoisySampler(normalize=True) if isinstance(inner := of(sampler.inner), States):
                gains = normalised_moments(filled(inner.table), sampler.sigma).gain
                return replace(inner, table=_scaled(inner.table, gains))
            case NoisySampler() | RegionSampler():
                return of(sampler.inner)
        raise TypeError(f"{type(sampler).__name__} has no features of observations.")

    return of(problem.sampler)


def _states(sampler: FiniteSampler, observed: FeatureMap | None) -> States:
    """A learner sees no features in a terminal state, or outside the region, so their values are 0."""
    is_empty = sampler.terminal if sampler.outside is None else sampler.terminal | sampler.outside
    low, high = (
        (observed.space.low, observed.space.high) if observed else np.array([[0], [len(is_empty) - 1]])
    )
    return States(Space((), low, high, is_discrete=True), _scaled(sampler.features, ~is_empty))


def _scaled(rows: Features, gains: np.ndarray) -> Features:
    return as_csr("features", rows * gains[:, None]) if is_sparse(rows) else rows * gains[:, None]
