"""States that absorb every run, which are usually endings that were not marked as terminal."""

import numpy as np
import pytest
from support.mdps import chain_arrays

from gtdsweep.core.exceptions import InputError
from gtdsweep.envs import FiniteMDP, make_problem

TO_A_GOAL = [[0, 1, 0], [0, 0, 1], [0, 0, 1]]
TO_A_PAIR = [[0, 1, 0], [0, 0, 1], [0, 1, 0]]
TO_EITHER = [[0, 0.5, 0.5], [0, 1, 0], [0, 0, 1]]


def chain(moves, rewards, **others):
    return make_problem(FiniteMDP(**chain_arrays(moves, rewards=np.c_[rewards], **others)))


@pytest.mark.parametrize(
    ("moves", "rewards", "others", "message", "values"),
    [
        (TO_A_GOAL, [2, 4, 0], {}, "State 2 absorbs every run", [5.6, 4, 0]),
        (TO_A_GOAL, [2, 4, 0], {"gamma": 1}, "State 2 absorbs every run", [6, 4, 0]),
        (TO_A_GOAL, [2, 4, 0], {"theta0": [1, 1, 1]}, "State 2 absorbs every run", [5.6, 4, 0]),
        (TO_A_GOAL, [2, 2, 2], {"features": np.diag([1, 1, 0])}, "State 2 absorbs.*are zero", [3.8, 2, 0]),
        (TO_A_PAIR, [2, 0, 0], {}, "States 1 and 2 absorb every run", [2, 0, 0]),
        (TO_EITHER, [2, 0, 0], {}, "no single visit distribution.*end in states 1 and 2", [2, 0, 0]),
        (TO_EITHER, [2, 0, 0], {"terminal": [0, 1, 0]}, "State 2 absorbs every run", [2, 0, 0]),
    ],
)
def test_an_unmarked_ending_is_refused_with_advice_that_works(moves, rewards, others, message, values):
    with pytest.raises(InputError, match=message) as refusal:
        chain(moves, rewards, **others)
    advised = eval(str(refusal.value).partition("terminal=")[2].rstrip("."), {"numpy": np})
    mended = chain(moves, rewards, **others | {"terminal": advised})
    np.testing.assert_allclose(mended.fixed_point(), values, atol=1e-13)


def test_a_reward_that_cannot_be_earned_does_not_hide_an_ending():
    rewards = np.array([[0, 2, 0], [0, 0, 4], [9, 9, 0]])[:, None]
    impossible = chain_arrays(TO_A_GOAL, rewards=rewards)
    never_taken = impossible | {"transitions": np.repeat(impossible["transitions"], 2, axis=1)}
    never_taken |= {"rewards": [[2, 2], [4, 4], [0, 9]], "target": [[1, 0]] * 3}
    for arrays in (impossible, never_taken):
        with pytest.raises(InputError, match="State 2 absorbs every run"):
            make_problem(FiniteMDP(**arrays))


def test_many_endings_are_counted():
    moves = np.eye(12)
    moves[0] = np.arange(12) / 66
    with pytest.raises(InputError, match=r"end in states 1, 2, 3, 4, 5, 6, 7 and 4 others, .* array\.$"):
        chain(moves, np.ones(12))


@pytest.mark.parametrize(
    ("moves", "rewards", "others", "msve_of_ones", "warning"),
    [
        ([[1]], [1], {}, 81, ""),
        ([[1]], [0], {}, 1, ""),
        (TO_A_PAIR, [5, 1, 1], {}, 81, ""),
        (TO_A_PAIR, [0, 0, 0], {}, 1, ""),
        (TO_A_PAIR, [5, 0, 0], {"theta0": [1, 1, 1]}, 1, "States 1 and 2 absorb every run"),
        (TO_A_GOAL, [0, 0, 1], {}, 81, "State 2 absorbs every run"),
        (TO_A_GOAL, [0, 0, 0], {}, 1, "State 2 absorbs every run"),
    ],
)
def test_what_has_meaningful_errors_is_solved(capsys, moves, rewards, others, msve_of_ones, warning):
    assert chain(moves, rewards, **others).error("msve", np.ones(len(moves))) == pytest.approx(msve_of_ones)
    assert capsys.readouterr().err.removeprefix("Warning: ").partition(",")[0] == warning
