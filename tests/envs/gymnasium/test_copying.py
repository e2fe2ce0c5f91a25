"""A rollout's environment behaves as the user's does, and is cheap to get."""

import tracemalloc

import gymnasium as gym
import numpy as np
import pytest
from support.worlds import LINE, World, simulator_of, values_of

from gtdsweep import InputError
from gtdsweep.envs.gymnasium.restarts import Restarts


class Remade(World, gym.utils.EzPickle):
    """Its bonus comes too late for a trial of its steps to meet."""

    ends_at = 400
    __getstate__ = gym.utils.EzPickle.__getstate__

    def __init__(self):
        gym.utils.EzPickle.__init__(self)
        self.bonus = 0.0

    def pay(self, action):
        return self.bonus * (self.time == 399)


class Trimmed(Remade):
    def __getstate__(self):
        return vars(self) | {"bonus": 0.0}

    def __setstate__(self, state):
        vars(self).update(state)


def generous(kind):
    env = kind()
    env.bonus = 5.0
    return env


@pytest.mark.parametrize("kind", [Remade, Trimmed])
def test_what_is_set_after_it_is_made_is_kept(kind):
    values = values_of(lambda: generous(kind), gamma=1, behaviour=lambda observation: 0)
    np.testing.assert_array_equal(values.means, 5)
    with pytest.raises(InputError, match="Its copies differ from it in `bonus`"):
        values_of(generous(kind))


class Orchard(World):
    """Action 1 picks a tree, which pays 1 if it still has its fruit. It shows the steps taken."""

    observation_space, action_space, ends_at = LINE, gym.spaces.Discrete(2), 40

    def __init__(self, keep=np.array, first_pick=0):
        self.keep, self.first_pick = keep, first_pick
        self.prices, self.names = np.ones(500_000), {at: [at] for at in range(5_000)}

    def start(self):
        self.fruit = self.keep([1.0] * 10_000)

    def pay(self, action):
        if not action or self.time < self.first_pick:
            return 0.0
        paid = self.fruit[self.time] * self.prices[self.time]
        self.pick()
        return paid

    def pick(self):
        self.fruit[self.time] = 0.0

    def show(self):
        return np.array([float(self.time)])


class Scattered(Orchard):
    def pick(self):
        np.subtract.at(self.fruit, [self.time], 1)


@pytest.mark.parametrize(("kind", "keep"), [(Orchard, np.array), (Orchard, list), (Scattered, np.array)])
@pytest.mark.parametrize("first_pick", [0, 37])
def test_large_parts_that_steps_change_are_not_shared(kind, keep, first_pick):
    policies = {"target": lambda observation: 1, "behaviour": lambda observation: [0.999, 0.001]}
    values = values_of(lambda: kind(keep, first_pick), gamma=1, test_states=8, **policies)
    np.testing.assert_array_equal(values.means, 40 - np.maximum(values.observations[:, 0], first_pick))


def test_a_copy_leaves_out_the_large_parts_that_stay_as_they_are():
    simulator = simulator_of(Orchard)
    with Restarts(simulator).at(simulator.trial()) as restart:
        tracemalloc.start()
        restart(0)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peak < 2 * 8 * 10_000  # the fruit, which is a fiftieth of the prices


class Masked(World):
    """One action is allowed at each step, and it pays 1."""

    action_space, cut_at = gym.spaces.Discrete(3), 9

    def start(self):
        self.allowed = self.np_random.integers(3)

    def pay(self, action):
        paid = 1.0 if action == self.allowed else -100.0
        self.start()
        return paid

    def tell(self):
        return {"action_mask": np.eye(3)[self.allowed]}


class MaskedAndRemade(Masked):
    def __deepcopy__(self, memo):
        return MaskedAndRemade()


@pytest.mark.parametrize(
    ("kind", "target"),
    [
        (Masked, lambda observation, extra: extra["action_mask"]),
        (Masked, lambda observation, info=None: info["action_mask"]),
        (Masked, lambda observation, *, info: info["action_mask"]),
        (MaskedAndRemade, lambda observation, info: info["action_mask"]),
    ],
)
def test_a_policy_that_takes_info_gets_it(kind, target):
    policies = {"target": target, "behaviour": lambda observation, info: 0.1 + 0.7 * info["action_mask"]}
    np.testing.assert_allclose(values_of(kind, test_states=8, **policies).means, 10)
    steps = next(simulator_of(kind, **policies).walk(0, [200]))
    np.testing.assert_allclose(steps["rho"], np.where(steps["rewards"] == 1, 1 / 0.8, 0))


def test_another_optional_parameter_keeps_its_default():
    simulator = simulator_of(Masked, target=lambda observation, greed=0.5: [greed, 0.25, 0.25])
    assert set(next(simulator.walk(0, [50]))["pi"]) == {0.5, 0.25}
