"""A NumPy that draws other numbers must not reuse the cells or the values of this one."""

import numpy as np
import pytest
from support.sweeps import SMALL, resolved

from gtdsweep import make_problem
from gtdsweep.envs.gymnasium.values import are_cached
from gtdsweep.envs.sampling import randomness

GENERATOR = np.random.Generator


@pytest.fixture
def change(monkeypatch):
    def change(method):
        def after_a_wasted_draw(self, *arguments, **keywords):
            self.bit_generator.random_raw()
            return getattr(GENERATOR, method)(self, *arguments, **keywords)

        monkeypatch.setattr(np.random, "Generator", type("Next", (GENERATOR,), {method: after_a_wasted_draw}))
        randomness._draws_digest.cache_clear()

    yield change
    randomness._draws_digest.cache_clear()


def test_todays_numpy_leaves_identities_as_they_are():
    assert resolved(SMALL).groups[0].problem.identity == "random-mdp-small"


@pytest.mark.parametrize("method", ["random", "integers", "standard_normal", "permutation", "permuted"])
def test_other_draws_give_other_keys(change, method):
    before = resolved(SMALL).groups[0].key
    change(method)
    assert resolved(SMALL).groups[0].key != before


def test_other_draws_do_not_reuse_cached_values(tmp_path, monkeypatch):
    monkeypatch.setenv("GTDSWEEP_CACHE", str(tmp_path))
    simulator = make_problem("gymnasium", id="CartPole-v1", gamma=0.5, test_states=2, rollouts=2).simulator
    assert are_cached(simulator, 0.5, 2, 2)
    monkeypatch.setattr(randomness, "_draws_digest", lambda: "other")
    assert not are_cached(simulator, 0.5, 2, 2)
