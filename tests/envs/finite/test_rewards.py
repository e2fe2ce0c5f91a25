"""A walk of three steps to a terminal state, with its rewards written in many ways."""

import re

import numpy as np
import pytest

from gtdsweep import FiniteMDP, InputError, make_problem

MOVES = np.eye(4)[[1, 2, 3, 3]][:, None].repeat(2, axis=1)
WALK = {
    "transitions": MOVES,
    "target": np.full((4, 2), 0.5),
    "features": np.eye(4, 3),
    "start": np.eye(4)[0],
    "terminal": [0, 0, 0, 1],
    "gamma": 0.5,
}
GOAL = np.eye(4)[3]


def on_leaving(amounts):
    return np.broadcast_to(np.reshape(amounts, (4, 1, 1)), MOVES.shape)


def on_arrival(amounts):
    return np.broadcast_to(amounts, MOVES.shape)


@pytest.mark.parametrize(
    "rewards",
    [
        GOAL,
        [-0.04, -0.04, -0.04, 1],
        [0, 1, 0, 1],
        [1, 2, 3, -4],
        np.outer(GOAL, [1, 1]),
        np.outer(GOAL, [1, 2]),
        np.outer(GOAL, [5, 0]) - [1, 2],
        on_leaving(GOAL),
        on_leaving([-1, -1, -1, 10]),
        on_leaving(GOAL) * MOVES,
        on_leaving(GOAL).swapaxes(0, 1),
    ],
)
def test_a_reward_in_a_terminal_state_is_refused(rewards):
    with pytest.raises(InputError, match=r"state 3, which is terminal.*on arrival.*rewards\[:, :, 3\]"):
        FiniteMDP(**WALK, rewards=rewards)


def test_the_remedy_that_a_file_is_given_works(tmp_path):
    np.savez(tmp_path / "walk.npz", **WALK, rewards=GOAL)
    with pytest.raises(InputError, match=r"walk\.npz") as refusal:
        make_problem(tmp_path / "walk.npz")
    remedy = re.search(r"rewards=(.*\)\))", str(refusal.value))[1]
    problem = make_problem(FiniteMDP(**WALK, rewards=eval(remedy, {"numpy": np, "r": GOAL})))
    np.testing.assert_allclose(problem.fixed_point(), [0.25, 0.5, 1])


@pytest.mark.parametrize(
    ("rewards", "steps"),
    [
        (np.zeros(4), [0, 0, 0]),
        (np.full(4, -1), [-1, -1, -1]),
        ([-1, -5, -1, -1], [-1, -5, -1]),
        ([1, 2, 3, 0], [1, 2, 3]),
        (np.tile([-1, -3], (4, 1)), [-2, -2, -2]),
        (np.arange(8).reshape(4, 2), [0.5, 2.5, 4.5]),
        (on_arrival([1, 2, 3, 4]), [2, 3, 4]),
        (on_arrival(GOAL) * MOVES, [0, 0, 1]),
        (MOVES @ GOAL, [0, 0, 1]),
        (MOVES @ [-1, -1, -1, 10], [-1, -1, 10]),
        (on_arrival(GOAL) * on_leaving(1 - GOAL) * 11 - MOVES, [-1, -1, 10]),
    ],
)
def test_a_rule_that_also_fills_the_terminal_row_is_accepted(rewards, steps):
    values = [steps[0] + steps[1] / 2 + steps[2] / 4, steps[1] + steps[2] / 2, steps[2]]
    np.testing.assert_allclose(
        make_problem(FiniteMDP(**WALK, rewards=rewards)).fixed_point(), values, atol=1e-12
    )


def test_a_sole_reward_beyond_the_region_is_refused():
    with pytest.raises(InputError, match="state 2, which is outside the region"):
        FiniteMDP(**WALK, rewards=[0, 0, 1, 0], region=[1, 1, 0, 0])


def test_rewards_that_lie_only_on_impossible_steps_are_refused():
    with pytest.raises(InputError, match=r"state 2 to state 2 by action 0.*never happens"):
        FiniteMDP(**WALK, rewards=on_leaving(np.eye(4)[2]) * on_arrival(np.eye(4)[2]))
