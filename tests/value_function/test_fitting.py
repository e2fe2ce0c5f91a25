"""The winner as a function, against values that are known."""

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from support.predictions import chain_log, swept

from gtdsweep import InputError, Transitions, load, make_problem
from gtdsweep.learners import Learner, Update

LSTD = {"name": "lstd", "epsilon": 1e-9}


def test_a_logs_winner_is_fitted_on_every_row_alike(tmp_path):
    """Each episode is one step, so a state's value is its mean reward. The sweep sees under half the rows."""
    random = np.random.default_rng(0)
    log = pd.DataFrame({"obs_0": random.integers(3, size=500), "reward": random.normal(size=500)})
    log = log.assign(next_obs_0=0, terminated=True)
    value = swept(
        tmp_path, {"name": log, "gamma": 0.9, "features": "one-hot"}, LSTD, steps=130
    ).value_function()
    np.testing.assert_allclose(value([0, 1, 2]), log.groupby("obs_0")["reward"].mean(), atol=1e-6)
    np.testing.assert_array_equal(value.weights, value(pd.DataFrame({"other": "x", "obs_0": [0, 1, 2]})))
    assert value.columns == ["obs_0"] and value(np.zeros((0, 1))).shape == (0,)


@pytest.mark.parametrize("noise", [{"features": 2, "sigma": 0.1}, {"normalize": True}])
def test_a_logs_values_hold_with_noise_and_scaling(tmp_path, noise):
    env = {"name": chain_log(), "gamma": 0.5, "features": lambda x: 3 * np.eye(3)[x[:, 0].astype(int)]}
    value = swept(tmp_path, env, LSTD, noise=noise).value_function()
    np.testing.assert_allclose(value([0, 1, 2]), [1.75, 1.5, 1], atol=1e-3)
    assert len(value.weights) == 3


def test_sparse_features_and_a_users_learner(tmp_path):
    def mine(s):
        return Update(s.delta * s.e)

    phi = sparse.csr_array(np.eye(3, 50)[np.resize([0, 1, 2], 91)])
    data = Transitions(phi[:-1], [1] * 90, phi[1:], 0.5, terminated=np.resize([False, False, True], 90))
    value = swept(tmp_path, {"name": data}, {"name": Learner("mine", mine), "alpha": 0.5}).value_function()
    np.testing.assert_allclose(value(phi[:3]), [1.75, 1.5, 1])
    np.testing.assert_array_equal(value(phi[:3].toarray()), value(phi[:3]))


@pytest.mark.parametrize(
    "noise",
    [
        {},
        {"features": 3, "mode": "fixed"},
        {"features": 3, "mode": "fixed", "normalize": True},
        {"features": 2},
    ],
)
def test_a_finite_problem_takes_a_states_number(tmp_path, noise):
    env = {"name": "random-walk", "features": "tabular", "gamma": 1, "left_reward": 0}
    value = swept(tmp_path, env, LSTD, steps=10_000, noise=noise).value_function()
    np.testing.assert_allclose(value(range(7)), [0, *np.arange(1, 6) / 6, 0], atol=0.04)
    for stray in (7, -1, 1.5):
        with pytest.raises(InputError, match=r"no state.*from 0 to 6"):
            value([stray])


def test_normalised_noise_gives_the_mean_of_what_the_learner_sees(tmp_path):
    noise = {"features": 2, "normalize": True}
    results = swept(tmp_path, {"name": "random-walk", "features": "tabular"}, LSTD, noise=noise, seeds=1)
    phi = (
        make_problem("random-walk", features="tabular", noise_features=2, normalize=True)
        .sample(50_000)
        .features
    )
    seen = pd.Series(phi @ results.weights()["weight"]).groupby(phi[:, :5].argmax(axis=1)).mean()
    np.testing.assert_allclose(results.value_function()(range(1, 6)), seen, atol=0.01)


def test_a_table_a_simulator_and_the_cart_pole_take_their_observations(tmp_path):
    gym = {"name": "gymnasium", "gamma": 0.5}
    envs = [
        gym | {"id": "FrozenLake-v1", "features": "raw"},
        gym | {"id": "CartPole-v1", "features": "raw", "test_states": 2, "rollouts": 2},
        {"name": "cart-pole"},
    ]
    results = swept(tmp_path, envs, LSTD, steps=1000)

    def winner(**where):
        return results.value_function(**where), results.weights(**where).groupby("feature")["weight"].mean()

    value, (slope, constant) = winner(id="FrozenLake-v1")
    np.testing.assert_allclose(value([14, 5]), [14 * slope + constant, 0])  # state 5 is a hole
    value, theta = winner(id="CartPole-v1")
    np.testing.assert_allclose(value(np.eye(4)), theta[:4] + theta[4])
    value, theta = winner(env="cart-pole")
    np.testing.assert_allclose(value(pd.DataFrame(0, [0], value.columns)), theta[0])


class Dial(gym.Env):
    """Pays the second of its marks, twice over if it is on, and ends."""

    action_space = gym.spaces.Discrete(1)
    observation_space = gym.spaces.Dict(marks=gym.spaces.MultiDiscrete([3, 3]), on=gym.spaces.Discrete(2))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.seen = {"marks": self.np_random.integers(3, size=2), "on": self.np_random.integers(2)}
        return self.seen, {}

    def step(self, action):
        return self.seen, float(self.seen["marks"][1] * (1 + self.seen["on"])), True, False, {}


def test_a_dict_space_names_the_columns_and_a_users_function_gets_its_whole_numbers(tmp_path):
    def features(batch):
        return np.eye(6)[2 * batch[:, 1] + batch[:, 2]]

    env = {"name": "gymnasium", "id": Dial, "gamma": 0.5, "features": features, "test_states": 5}
    value = swept(tmp_path, env, LSTD).value_function()
    np.testing.assert_allclose(value(pd.DataFrame({"on": [1.0, 0.0], "marks": [[0, 2], [2, 1]]})), [4, 1])
    with pytest.raises(InputError, match="whole numbers"):
        value([[0, 0.5, 1]])


def test_filters_must_leave_one_winner_that_did_not_diverge(tmp_path):
    learners = [{"name": "td", "alpha": [0.1, 1e4]}, LSTD]
    results = swept(tmp_path, {"name": "random-walk", "gamma": [0.5, 0.9]}, learners)
    with pytest.raises(InputError, match=r"4 winners.*gamma \(0.5, 0.9\) and label \(td, lstd\)"):
        results.value_function()
    with pytest.raises(InputError, match="nothing matches"):
        results.value_function(gamma=0.7)
    with pytest.raises(InputError, match="td diverged"):
        results.value_function(gamma=0.5, alpha=1e4)


def test_tuned_features_and_ranges_give_one_winner(tmp_path):
    """A range that ends at 0.5 cannot tell the last two states apart."""
    env = {"name": chain_log(), "gamma": 0.5, "features": "tiles", "tiles": [1, 4], "high": [[0.5], [2]]}
    results = swept(tmp_path, env, [LSTD, {"name": "td", "alpha": 1e-4}], select={"tune": ["tiles", "high"]})
    with pytest.raises(InputError, match=r"Filter by label \(lstd, td\), with"):
        results.value_function()
    np.testing.assert_allclose(results.value_function(learner="lstd")([0, 1, 2]), [1.75, 1.5, 1], atol=1e-3)


def test_seeds_with_problems_of_their_own_are_not_averaged(tmp_path):
    results = swept(tmp_path, {"name": "random-mdp-small", "instance": {"per": "seed"}}, LSTD)
    with pytest.raises(InputError, match="seed=0"):
        results.value_function()
    np.testing.assert_array_equal(results.value_function(seed=1).weights, results.weights(seed=1)["weight"])


def test_a_refit_that_diverges_is_refused(tmp_path):
    """Most rows step from θ to 2θ, which adds 4% to θ. The sweep stops long before a pass ends."""
    ends = np.arange(500) % 10 == 0
    data = Transitions(1 + ends[:, None], [1] * 500, [[2]] * 500, 0.9, terminated=ends, truncated=~ends)
    with pytest.raises(InputError, match="diverged when it was fitted again"):
        swept(tmp_path, {"name": data}, {"name": "td", "alpha": 0.05}, steps=10).value_function()


def test_a_rare_reward_is_no_divergence_whichever_part_it_falls_in(tmp_path):
    log = pd.DataFrame({"obs_0": 1, "next_obs_0": 1, "terminated": True}, range(50))
    for row in range(5):  # one of these is held out
        env = {
            "name": log.assign(reward=np.where(log.index == row, 501, 1)),
            "gamma": 0.9,
            "features": "one-hot",
        }
        np.testing.assert_allclose(swept(tmp_path / str(row), env, LSTD).value_function()([1]), 11, rtol=1e-5)


def test_a_log_that_has_changed_is_refused(tmp_path):
    chain_log().to_csv(file := tmp_path / "log.csv", index=False)
    swept(tmp_path, {"name": str(file), "gamma": 0.5}, LSTD)
    chain_log().assign(reward=2).to_csv(file, index=False)
    with pytest.raises(InputError, match="has changed since"):
        load("sweep", tmp_path / "store").value_function()
