"""Simulated environments: their trajectories, Monte Carlo values and identity."""

import sys

import gymnasium as gym
import numpy as np
import pytest
from support import gym_files
from support.gym_files import options, values

from gtdsweep import InputError, Transitions, fit, make_problem


@pytest.fixture
def path(tmp_path):
    return gym_files.write(tmp_path)


def gymnasium(**given):
    return make_problem("gymnasium", **given)


def test_a_seed_fixes_a_trajectory_with_ratios_and_a_time_limit(path):
    problem = gymnasium(**options(path, target="mostly_onward", behaviour="uniform"))
    data = problem.sample(5000, 3)
    places, moved = data.features.argmax(axis=1), data.pi == 0.8
    assert 0.47 < moved.mean() < 0.53
    np.testing.assert_allclose(data.rho, np.where(moved, 1.6, 0.4))
    np.testing.assert_array_equal(next(problem.stream(50, 3, probabilities=False)).rho, data.rho[:50])
    np.testing.assert_array_equal(data.terminated, moved & (places == 4))
    np.testing.assert_array_equal(
        data.next_features.argmax(axis=1)[~data.terminated], (places + moved)[~data.terminated]
    )
    assert set(np.diff(np.flatnonzero(data.terminated | data.truncated))) == {4}
    assert not (data.terminated & data.truncated).any()
    np.testing.assert_array_equal(problem.sample(100, 3).features, data.features[:100])
    assert not np.array_equal(problem.sample(100, 4).features, data.features[:100])


@pytest.mark.parametrize("env", ["limited", "Forgetful", "Locked"])
def test_certain_values_are_exact_and_ignore_the_time_limit(path, env):
    problem = gymnasium(**options(path, env, behaviour="uniform"))
    assert problem.error("rmsve", values()) == pytest.approx(0, abs=1e-12)
    assert problem.error("rmsve", np.add(values(), 0.5)) == pytest.approx(0.5)
    assert problem.inspect()["monte_carlo_error"] == 0


@pytest.mark.parametrize("env", ["Corridor", "Forgetful", "OwnGenerator", "DeepGenerator"])
def test_the_monte_carlo_error_is_taken_out_of_the_score(path, env):
    problem = gymnasium(**options(path, env, kwargs={"Noise": 2}, gamma=1, test_states=60, rollouts=10))
    # The places are visited in the ratio 1 : 2 : 2 : 2 : 2, and each step to the end adds a variance of 4.
    expected = (4 * np.average([5, 4, 3, 2, 1], weights=[1, 2, 2, 2, 2]) / 10) ** 0.5
    assert problem.inspect()["monte_carlo_error"] == pytest.approx(expected, rel=0.15)
    assert problem.error("rmsve", values(gamma=1)) < expected / 3
    assert not np.array_equal(*(problem.sample(5, seed).rewards for seed in (0, 1)))


def test_a_target_with_a_choice_takes_many_rollouts(path):
    problem = gymnasium(**options(path, target="mostly_onward", rollouts=400))
    assert 0 < problem.error("rmsve", values(0.8)) < 0.07


def test_noise_features_add_their_variance(path):
    problem = gymnasium(**options(path), noise_features=2, noise_sigma=[1, 3])
    assert problem.error("msve", [*values(), 2, 1]) == pytest.approx(2**2 + 3**2)
    assert problem.sample(2000).features[:, 5:].std(axis=0) == pytest.approx([1, 3], rel=0.1)


def pump(observation):
    return 2 if observation[1] >= 0 else 0


def test_mountain_cars_score_agrees_with_returns_from_gymnasium_alone():
    problem = gymnasium(id="MountainCar-v0", gamma=0.99, target=pump, features="tiles")
    theta = fit("td", problem.sample(6000), alpha=0.05)
    env, states, returns = gym.make("MountainCar-v0").unwrapped, [], []
    for start in np.linspace(-0.599, -0.401, 100):  # it decides the whole episode, so it is spread evenly
        observation, ended, first = env.reset(options={"low": start, "high": start})[0], False, len(states)
        while not ended:
            states.append(observation)
            observation, _, ended, _, _ = env.step(pump(observation))
        returns += [-(1 - 0.99**left) / 0.01 for left in range(len(states) - first, 0, -1)]
    for weights in (0 * theta, theta):
        squares = (problem.features(states) @ weights - returns) ** 2
        three_errors = 3 * squares.std() * (1 / 500 + 1 / len(squares)) ** 0.5
        assert problem.error("msve", weights) == pytest.approx(squares.mean(), abs=three_errors)
    assert squares.mean() < np.mean(np.square(returns)) / 20


def test_observations_with_several_parts_are_flattened():
    problem = gymnasium(id="Blackjack-v1", gamma=1, test_states=5, rollouts=2)
    assert problem.n_features == 32 * 11 * 2
    assert problem.features([(20, 10, 1)]).indices.tolist() == [(20 * 11 + 10) * 2 + 1]
    assert isinstance(problem.sample(10), Transitions)


def test_identity_follows_code_and_data_but_not_comments_or_folders(tmp_path):
    def digest(folder, source=gym_files.SOURCE, pay="1 1"):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "pay.txt").write_text(pay)
        path = gym_files.write(tmp_path / folder, source.replace("Path(__file__).with_name", "Path"))
        with pytest.MonkeyPatch.context() as patch:
            patch.chdir(path.parent)
            return gymnasium(**options(path, "Paid")).digest

    first = digest("first")
    assert digest("commented", "# A comment.\n" + gym_files.SOURCE) == first
    # Neither edit changes a step that any run takes.
    assert digest("data", pay="1 2") != first
    assert (
        digest("code", gym_files.SOURCE.replace("    return 1\n", "    return int(observation[0] < 9)\n"))
        != first
    )


def test_the_clock_of_a_wrapper_is_no_part_of_the_identity(path):
    assert gymnasium(**options(path, "timed")).digest == gymnasium(**options(path, "timed")).digest


def test_a_policy_may_call_a_cached_function(path):
    problem = gymnasium(**options(path, target="cached_onward"))
    assert problem.error("rmsve", values()) == pytest.approx(0, abs=1e-12)


GAIN = 1


class Gaining(gym.Env):
    observation_space, action_space = gym.spaces.Discrete(1), gym.spaces.Discrete(1)

    def reset(self, *, seed=None, options=None):
        return 0, {}

    def step(self, action):
        return 0, GAIN, True, False, {}


def test_a_class_from_a_notebook_goes_on_seeing_its_globals(monkeypatch):
    monkeypatch.setitem(sys.modules, __name__, sys.modules.get(__name__))
    before = gymnasium(id=Gaining, gamma=0.9, test_states=1)
    monkeypatch.setitem(globals(), "GAIN", 5)
    assert gymnasium(id=Gaining, gamma=0.9, test_states=1).error("rmsve", [0]) == 5
    assert before.sample(1).rewards.tolist() == [1]


def sampling_policy():
    turns = []
    return lambda observation: turns.append(0) or len(turns) % 2


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"id": "MountainKar-v0"}, "no environment with the id 'MountainKar-v0'.*Did you mean.*MountainCar"),
        ({"id": "Taxi-v1"}, "use `Taxi-v[34]"),
        ({"id": "Pendulum-v1"}, "only discrete actions"),
        ({"id": None}, "id has no default"),
        ({"id": lambda: 3}, "must give a gymnasium.Env, not int"),
        ({"gamma": None}, "gamma has no default"),
        ({"kwargs": {"nois": 1}}, "unexpected keyword argument 'nois'"),
        ({"id": Gaining(), "kwargs": {"gain": 2}}, "kwargs has no effect"),
        ({"kwargs": 3}, "kwargs must be a mapping"),
        ({"target": lambda observation: [0.5, 0.6]}, "must sum to 1, not 1.1"),
        ({"target": lambda observation: [1.5, -0.5]}, "cannot be negative"),
        ({"target": lambda observation: 2}, "not an action"),
        ({"target": lambda observation: None}, "not an action"),
        ({"target": lambda observation: [1, 0, 0]}, "neither an action nor 2 numbers"),
        ({"target": lambda observation: np.random.randint(2)}, "A policy must draw nothing"),
        ({"target": sampling_policy()}, "different answers for one observation"),
        ({"target": "greedy"}, "target must be uniform or a function"),
        ({"behaviour": lambda observation: 0}, "takes action 1 at .* the behaviour never takes it"),
        ({"tilings": 4}, "tilings has no effect"),
        ({"noise_features": 1, "noise_mode": "fixed"}, "no table of states"),
        ({"noise_features": 1, "normalize": True}, "one or the other"),
    ],
)
def test_what_cannot_work_is_refused(path, changes, message):
    with pytest.raises(InputError, match=message):
        gymnasium(**options(path) | changes)


def test_other_refusals(path, monkeypatch):
    with pytest.raises(InputError, match="A seed does not fix the trajectory"):
        gymnasium(**options(path, "SharedGenerator"))
    with pytest.raises(InputError, match="A seed does not fix an episode"):
        gymnasium(**options(path, "FilesGenerator"))
    with pytest.raises(InputError, match=r"no model from which to compute rmspbe.*: rmsve, msve"):
        gymnasium(**options(path)).error("rmspbe", np.zeros(5))
    monkeypatch.setattr("gtdsweep.envs.gymnasium.returns._LONGEST_ROLLOUT", 1000)
    with pytest.raises(InputError, match=r"had not ended.*Lower gamma"):
        gymnasium(**options(path, target="stay", gamma=1))
    monkeypatch.setitem(sys.modules, "gymnasium", None)
    with pytest.raises(InputError, match="pip install gymnasium"):
        gymnasium(id="CartPole-v1", gamma=0.9)
