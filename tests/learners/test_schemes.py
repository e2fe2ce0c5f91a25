"""A rule gives directions and a scheme applies them, or a learner brings its own engine."""

import numpy as np
import pytest
from support.per_sample import awkward_samples

from gtdsweep import InputError, Transitions, fit
from gtdsweep.learners import KAPPA, LEARNERS, Learner, Scalar, Update, Vector, soft_threshold
from gtdsweep.learners.engines.base import Batch, Cost, Engine
from gtdsweep.learners.schemes import Move, Scheme

ONES = Transitions(np.ones((3, 1)), [1, 2, 6], np.zeros((3, 1)), 0.5)


def test_a_rule_can_build_on_the_update_of_a_built_in():
    def rule(s):
        update = LEARNERS["tdc"].rule(s)
        return Update(update.direction, **update.variables)

    data, values = Transitions(**awkward_samples(30, 3)), {"alpha": 0.1, "kappa": 3, "engine": "numpy"}
    assert np.array_equal(
        fit(LEARNERS["tdc"].variant("mine", rule=rule), data, **values), fit("tdc", data, **values)
    )


@pytest.mark.parametrize("engine", ["numpy", "numba"])
def test_a_scheme_keeps_a_memory_for_each_set_of_weights_and_scales_the_threshold(engine):
    def halved_sum(s, size, direction, total):
        return Move(size / 2, total + direction, {"total": total + direction})

    learner = Learner(
        "mine",
        lambda s: Update(s.w + s.phi, w=s.along(s.phi)),
        variables=[Vector("w")],
        parameters=[KAPPA],
        prox=soft_threshold,
        scheme=Scheme(halved_sum, (Vector("total"),)),
    )
    # w's step is 2 and its sums are 1, 2, 3, so w is 0, 2, 6 before each step. θ's sums are then 1, 4, 11.
    assert fit(learner, ONES, engine=engine, alpha=1, kappa=4, eta=0.5) == (1 + 4 + 11) / 2 - 3 * 0.25


def test_only_a_vector_moves_along_a_direction():
    with pytest.raises(InputError, match="Only a Vector can move"):
        fit(Learner("mine", lambda s: Update(s.e, n=s.along(1.0)), variables=[Scalar("n")]), ONES, alpha=1)


class MeanReward(Batch):
    _seen = ()

    def load(self, samples):
        self._rewards = samples["reward"]

    def advance(self, start, stop):
        self._seen = (*self._seen, *self._rewards[start:stop])
        return np.full((len(self.cells), 1), np.mean(self._seen))

    def _reorder(self, order):
        pass


class Averaging(Engine):
    def start(self, learner, parameters, theta0):
        return MeanReward(learner, parameters)

    def cost(self, learner, features, *, traceless):
        return Cost(0, 0)


def test_a_learner_with_its_own_engine_never_has_its_rule_called():
    assert fit(Learner("mean", lambda s: 1 / 0, own_engine=Averaging()), ONES, alpha=1) == 3
