"""Rollouts of environments whose episodes are cut short."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.envs.registration import EnvSpec
from gymnasium.wrappers import Autoreset, RecordEpisodeStatistics, TimeAwareObservation, TimeLimit
from support.worlds import LINE, World, simulator_of, values_of

from gtdsweep import InputError


class Shift(World):
    cut_at = 12


class Ledger(World):
    def pay(self, action):
        return ([1.0] * 12)[self.time]


class Spoiled(World):
    def pay(self, action):
        return 1.0 if self.time < 12 else -7.0


class Blank(World):
    def pay(self, action):
        return 1.0 if self.time < 12 else np.nan


class Clocked(Shift):
    observation_space = LINE

    def show(self):
        return np.array([self.time / 12])


class Strict(TimeLimit):
    def step(self, action):
        if self._elapsed_steps >= self._max_episode_steps:
            raise SystemExit("It was stepped past its limit.")
        return super().step(action)


class Brief(TimeLimit):
    def __init__(self, env):
        super().__init__(env, 5)


class Relaunch(gym.Wrapper):
    """It resets in the step that ends an episode."""

    def step(self, action):
        observation, reward, terminated, truncated, info = self.env.step(action)
        if terminated or truncated:
            observation, info = self.env.reset()[0], {"final_obs": observation}
        return observation, reward, terminated, truncated, info


@pytest.mark.parametrize(
    ("make", "is_cut"),
    [
        (World, False),
        (Shift, True),
        (Clocked, True),
        (lambda: TimeLimit(World(), 5), False),
        (lambda: TimeLimit(Shift(), 12), True),
        (lambda: TimeLimit(Shift(), 7), True),
        (lambda: TimeLimit(Shift(), 30), True),
        (lambda: TimeLimit(Ledger(), 12), True),
        (lambda: TimeLimit(Spoiled(), 12), True),
        (lambda: TimeLimit(Blank(), 12), True),
        (lambda: Strict(World(), 5), True),
        (lambda: Brief(World()), False),
        (lambda: Brief(Ledger()), True),
        (lambda: Autoreset(TimeLimit(World(), 5)), False),
        (lambda: TimeLimit(Autoreset(Shift()), 30), True),
        (lambda: Relaunch(TimeLimit(World(), 5)), False),
        (lambda: RecordEpisodeStatistics(TimeLimit(World(), 5)), False),
        (lambda: TimeAwareObservation(gym.make(EnvSpec("World-v0", World, max_episode_steps=5))), False),
    ],
)
def test_one_a_step_is_worth_ten_however_it_is_cut(make, is_cut):
    values = values_of(make)
    np.testing.assert_allclose(values.means, 10, rtol=2e-4)
    np.testing.assert_allclose(values.variances, 0, atol=1e-12)
    assert ((values.completed > 0) == is_cut).all()
    assert set(next(simulator_of(make).walk(0, [100]))["rewards"]) == {1}


def test_the_completed_share_is_the_discount_at_the_cut():
    values = values_of(Clocked)
    np.testing.assert_allclose(values.completed, 0.9 ** (12 - 12 * values.observations[:, 0]))


class Deadline(gym.Wrapper):
    def step(self, action):
        observation, reward, terminated, truncated, info = self.env.step(action)
        return observation, reward, terminated or truncated, False, info


class Finished(Clocked):
    ends_at = 12


class Uncut(Clocked):
    cut_at = np.inf


@pytest.mark.parametrize("make", [Finished, lambda: Deadline(TimeLimit(Uncut(), 12))])
def test_a_termination_at_the_limit_ends_the_return(make):
    values = values_of(make, behaviour=lambda observation: 0)
    np.testing.assert_allclose(values.means, 10 * (1 - 0.9 ** (12 - 12 * values.observations[:, 0])))


def test_training_bootstraps_from_the_last_observation_and_not_from_the_next_start():
    steps = next(simulator_of(lambda: Relaunch(Clocked())).walk(0, [24]))
    assert steps["next_features"][steps["truncated"], 0].tolist() == [1, 1]


class Ring(World):
    """Action 1 goes on round four places, and a step pays the place's number, plus noise."""

    observation_space, action_space, cut_at = gym.spaces.Discrete(4), gym.spaces.Discrete(2), 6

    def start(self):
        self.place = int(self.np_random.integers(4))

    def pay(self, action):
        paid, self.place = self.place * action + self.np_random.normal(), (self.place + action) % 4
        return paid

    def show(self):
        return self.place


def test_completed_values_are_the_targets_and_their_error_shows_between_states():
    moves = 0.1 * np.eye(4) + 0.9 * np.roll(np.eye(4), 1, axis=1)
    truth = np.linalg.solve(np.eye(4) - 0.95 * moves, 0.9 * np.arange(4))
    policies = {"target": lambda observation: [0.1, 0.9], "behaviour": "uniform"}
    scores = []
    for draw in range(12):
        values = values_of(Ring, 0.95, test_states=20, rollouts=2, draw=draw, **policies)
        errors = values.means - truth[values.observations]
        scores.append(errors.mean() / (values.variances.mean() / 20) ** 0.5)
    assert 0.5 < np.mean(np.square(scores)) ** 0.5 < 1.6


class Fading(World):
    """It pays its observation, which shrinks by a fifth at each step."""

    observation_space, cut_at = LINE, 3

    def start(self):
        self.x = self.np_random.uniform(-1, 1, 1)

    def pay(self, action):
        paid, self.x = self.x[0], 0.8 * self.x
        return paid

    def show(self):
        return self.x


class Steady(Fading):
    """Its observation repeats within an episode, but no table could list it."""

    cut_at = 12

    def pay(self, action):
        return abs(self.x[0])


@pytest.mark.parametrize(
    ("kind", "value"), [(Fading, lambda x: x / (1 - 0.9 * 0.8)), (Steady, lambda x: 10 * abs(x))]
)
def test_continuous_observations_are_completed_by_regression(kind, value):
    values = values_of(kind)
    np.testing.assert_allclose(values.means, value(values.observations[:, 0]), atol=0.1)


class Rising(Clocked):
    def pay(self, action):
        return float(self.time)


class Rugged(Fading):
    def pay(self, action):
        return np.sin(1e6 * self.x[0])


@pytest.mark.parametrize(
    ("make", "gamma", "message"),
    [
        (Shift, 1, "Too few of its episodes terminate"),
        (Rising, 0.9, "from which no step is ever taken"),
        (Rugged, 0.9, "puts the values out by about"),
    ],
)
def test_what_cannot_be_completed_is_refused(make, gamma, message, monkeypatch):
    monkeypatch.setattr("gtdsweep.envs.gymnasium.completion._GROWTHS", [1])
    with pytest.raises(InputError, match=message):
        values_of(make, gamma, test_states=50)
