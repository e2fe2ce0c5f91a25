"""Environments with a transition table, against solving that table directly."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.envs.toy_text.frozen_lake import generate_random_map
from gymnasium.wrappers import Autoreset, RecordEpisodeStatistics, TimeLimit

from gtdsweep import InputError, make_problem

TAXI, CLIFF = (
    max(id_ for id_ in gym.registry if id_.startswith(name)) for name in ("Taxi-", "CliffWalking-")
)


def mixed(env, policy):
    """Return the policy's chances of going on to each state, and its mean rewards."""
    table = env.unwrapped.P
    moves, rewards = np.zeros((len(table),) * 2), np.zeros(len(table))
    for state, by_action in table.items():
        for action, outcomes in by_action.items():
            for chance, successor, reward, ends in outcomes:
                rewards[state] += policy(state)[action] * chance * reward
                moves[state, successor] += policy(state)[action] * chance * (not ends)
    return moves, rewards


def solved(env, policy, gamma):
    moves, rewards = mixed(env, policy)
    return np.linalg.solve(np.eye(len(moves)) - gamma * moves, rewards)


@pytest.mark.parametrize(
    ("id_", "kwargs", "visited"),
    [
        ("FrozenLake-v1", {}, 11),
        ("FrozenLake-v1", {"desc": ["SFH", "FFG"], "is_slippery": False}, 4),
        (TAXI, {}, 400),
        (CLIFF, {}, 37),
        (CLIFF, {"is_slippery": True}, 37),
    ],
)
def test_values_are_those_of_the_table(id_, kwargs, visited):
    env = gym.make(id_, **kwargs)
    chances = np.random.default_rng(0).dirichlet([5] * env.action_space.n, env.observation_space.n)
    options = {"id": id_, "kwargs": kwargs, "gamma": 0.9, "behaviour": "uniform"}
    problem = make_problem("gymnasium", target=lambda state: chances[state], **options)
    found, expected = problem.fixed_point(), solved(env, chances.__getitem__, 0.9)
    seen = np.abs(found) > 1e-9
    assert np.count_nonzero(seen) == visited
    np.testing.assert_allclose(found[seen], expected[seen], rtol=1e-7)
    assert problem.error("rmsve", expected) == pytest.approx(0, abs=1e-9)
    assert problem.features([2, 0]).toarray().argmax(axis=1).tolist() == [2, 0]


def test_outcomes_that_differ_only_in_reward_stay_apart():
    cliff = make_problem("gymnasium", id=CLIFF, kwargs={"is_slippery": True}, gamma=0.9).sample(5000)
    lake = make_problem("gymnasium", id="FrozenLake-v1", gamma=0.9).sample(5000)
    assert set(cliff.rewards) == {-1, -100}
    assert set(lake.rewards[lake.terminated]) == {0, 1}
    assert not cliff.truncated.any()


def test_a_table_that_a_wrapper_makes_untrue_is_not_used(capsys):
    def doubled():
        lake = gym.make("FrozenLake-v1", desc=["SG"], is_slippery=False)
        return gym.wrappers.TransformReward(lake, lambda reward: 2 * reward)

    problem = make_problem("gymnasium", id=doubled, gamma=0.9, target=lambda state: 2, test_states=3)
    assert problem.error("rmsve", [0, 0]) == pytest.approx(2)
    assert "the wrapper TransformReward" in capsys.readouterr().err


def test_a_wrapper_is_noticed_where_no_run_goes(capsys):
    def doubled():
        return gym.wrappers.TransformReward(gym.make("FrozenLake8x8-v1"), lambda reward: 2 * reward)

    def seldom_down(state):
        return [0.49, 0.01, 0.01, 0.49]

    options = {"gamma": 0.5, "target": seldom_down, "test_states": 1, "rollouts": 1}
    assert "monte_carlo_error" in make_problem("gymnasium", id=doubled, **options).inspect()
    assert "the wrapper TransformReward" in capsys.readouterr().err


def test_every_reachable_state_is_checked_for_coverage():
    def behaviour(state):
        return [0.5, 0.5, 0, 0] if state == 55 else [0.25] * 4

    with pytest.raises(InputError, match=r"action 2 .* observation 55.* behaviour never"):
        make_problem("gymnasium", id="FrozenLake8x8-v1", gamma=0.9, behaviour=behaviour)


@pytest.mark.parametrize(
    ("make", "limit"),
    [
        (lambda: gym.make("FrozenLake-v1"), 100),
        (lambda: gym.make("FrozenLake-v1", max_episode_steps=3), 3),
        (lambda: TimeLimit(TimeLimit(gym.make("FrozenLake-v1"), 7), 20), 7),
        (lambda: Autoreset(RecordEpisodeStatistics(gym.make(CLIFF, max_episode_steps=9))), 9),
        (lambda: gym.make("FrozenLake-v1", desc=generate_random_map(5, seed=1), max_episode_steps=6), 6),
        (lambda: gym.make(TAXI), 200),
    ],
)
def test_a_time_limit_sets_the_visits_and_leaves_the_values(make, limit):
    env = make()
    size, actions = env.observation_space.n, env.action_space.n
    visits, now = np.zeros(size), env.unwrapped.initial_state_distrib
    moves = mixed(env, lambda state: [1 / actions] * actions)[0]
    for _ in range(limit):
        visits, now = visits + now, now @ moves
    values = solved(env, lambda state: [1 / actions] * actions, 0.9)
    problem, theta = make_problem("gymnasium", id=make, gamma=0.9), np.linspace(0, 1, size)
    assert problem.error("msve", theta) == pytest.approx(visits @ (theta - values) ** 2 / visits.sum(), 1e-9)
    data = problem.sample(3000)
    ends = np.flatnonzero(data.terminated | data.truncated)
    lengths = np.diff(ends, prepend=-1)
    assert lengths.max() <= limit and (lengths[data.truncated[ends]] == limit).all()


def test_only_a_limit_that_can_be_reached_changes_the_identity():
    def digest(limit):
        kwargs = {"desc": ["SFFG"], "is_slippery": False, "max_episode_steps": limit}
        return make_problem(
            "gymnasium", id="FrozenLake-v1", kwargs=kwargs, gamma=0.9, target=lambda _: 2
        ).digest

    assert digest(-1) == digest(3) == digest(2**70) != digest(2)


def test_a_policy_that_takes_info_is_given_the_real_one(capsys):
    def masked(observation, info):
        return info["action_mask"] / info["action_mask"].sum()

    problem = make_problem("gymnasium", id=TAXI, gamma=0.5, target=masked, test_states=2, rollouts=2)
    assert problem.sample(500).rewards.min() == -1  # only a masked action costs 10
    assert "a policy takes `info`" in capsys.readouterr().err
