"""The ranges that tiles and cosines are laid over."""

import gymnasium as gym
import numpy as np
import pytest

from gtdsweep import make_problem, submit
from gtdsweep.envs.features.space import Space

UNIT = np.linspace(0, 1, 1001)
LARGEST = float(np.finfo("f4").max)


def bounded(low, high, readings):
    space = Space((1,), np.array([low], float), np.array([high], float), is_discrete=False)
    found = space.bounded_by(np.reshape(readings, (-1, 1)))
    return found.low[0], found.high[0]


@pytest.mark.parametrize(
    ("low", "high", "readings"),
    [
        (-1e10, 1e10, UNIT),
        (-1e6, 1e6, UNIT),
        (-100, 100, UNIT),
        (-LARGEST, LARGEST, UNIT),
        (-np.finfo(float).max, np.finfo(float).max, UNIT / 10),
        (0, 1e6, UNIT),
        (-9999, 1, UNIT),
        (0, np.inf, 100 + 10 * UNIT),
        (-1, 1, UNIT / 1000),
        (0, 255, np.arange(20, dtype="u1")),
        (-128, 127, np.arange(-5, 6, dtype="i1")),
        (-(2**63), 2**63 - 1, np.arange(100)),
        (-np.inf, np.inf, UNIT > 0.995),
        (-np.inf, np.inf, np.append(0.8 ** np.arange(50), UNIT * 1e-4)),
        (-np.inf, np.inf, np.random.default_rng(0).exponential(size=5000).round(1)),
    ],
)
def test_bounds_that_only_mean_unbounded_give_way_to_the_readings(low, high, readings):
    assert bounded(low, high, readings) == (readings.min(), readings.max())


@pytest.mark.parametrize(
    ("low", "high", "readings"),
    [(-1, 1, UNIT), (0, 10, UNIT), (0, 255, np.arange(200)), (0, 1, np.zeros(100)), (0, 1, [0.5])],
)
def test_honest_bounds_stay(low, high, readings):
    assert bounded(low, high, readings) == (low, high)


@pytest.mark.parametrize("wild", [[1e9], [-9999] * 10, [50, -1e3, 1e7]])
@pytest.mark.parametrize("bound", [np.inf, 1e10])
@pytest.mark.parametrize("readings", [UNIT, UNIT > 0.995])
def test_wild_readings_do_not_stretch_a_range(readings, bound, wild):
    assert bounded(-bound, bound, np.append(readings, wild)) == (0, 1)


def test_mountain_car_keeps_its_bounds_though_it_barely_moves():
    options = {"id": "MountainCar-v0", "gamma": 0.5, "test_states": 1, "rollouts": 1}
    problem = make_problem("gymnasium", target=lambda _: 1, features="fourier", order=1, **options)
    np.testing.assert_allclose(problem.features([[-0.3, 0]]), [[1, 0, 0, -1]], atol=1e-6)


class Gauge(gym.Env):
    """Pays its reading, which is uniform from 0 to 1, and ends."""

    observation_space, action_space = gym.spaces.Box(-1e10, 1e10, (1,), np.float64), gym.spaces.Discrete(1)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.reading = self.np_random.random(1)
        return self.reading, {}

    def step(self, action):
        return self.reading, self.reading.item(), True, False, {}


def test_td_learns_within_vast_bounds(tmp_path):
    env = {
        "name": "gymnasium",
        "id": Gauge,
        "gamma": 0.9,
        "features": ["tiles", "fourier"],
        "test_states": 50,
    }
    sweep = {
        "name": "gauge",
        "steps": 1000,
        "seeds": 1,
        "holdout_seeds": 0,
        "envs": [env],
        "learners": ["td"],
    }
    results = submit(sweep | {"grid": {"alpha": 0.05}}, tmp_path, executor="inline", track="none")
    assert (results.cells()["rmsve_final"] < 0.05).tolist() == [True, True]  # one tile gives 1/√12
