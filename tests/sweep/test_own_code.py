"""A user's learners and problems in a sweep, and the names that they may not take."""

import pytest
from click.testing import CliRunner

from gtdsweep.cli.catalogue import inspect

OWN_CODE = """
import numpy as np
from gtdsweep.envs import FiniteMDP
from gtdsweep.learners import Learner, Parameter, Update

RULE = Learner("mine", lambda s: Update(s.delta * s.e), parameters=[Parameter({parameter})])

def loop({options}):
    return FiniteMDP(
        transitions=np.full((2, 1, 2), 0.5), rewards=np.ones((2, 1)), target=np.ones((2, 1)),
        features=np.eye(2), start=[1, 0], gamma=0.5,
    )
"""


@pytest.fixture
def own(write):
    return lambda parameter="'gain', 1.0", options="": write(
        OWN_CODE.format(parameter=parameter, options=options), "own.py"
    )


def test_own_parameters_and_options_are_axes(own, read):
    own(options="N=1, tag='a', leak=None")
    sweep = read(
        envs="{name: './own.py:loop', n: [2, 2.0, 0.5], tag: 1.10, leak: 1e-3}",
        learners="./own.py:RULE",
        grid="{alpha: 0.1, Gain: [2, 3]}",
    )
    options = [group.problem.options for group in sweep.groups]
    assert options == [{"N": 2, "tag": "1.10", "leak": 0.001}, {"N": 0.5, "tag": "1.10", "leak": 0.001}]
    assert (sweep.groups[0].label, sweep.groups[0].axes["gain"]) == ("mine", (2, 3))


@pytest.mark.parametrize(
    "name", ["seed", "score", "holdout_low", "noise_level", "problems", "label", "steps"]
)
def test_a_result_column_cannot_be_taken(own, refusal, name):
    own(parameter=f"{name!r}, 1.0", options=f"{name}=1")
    assert f"line 1: The parameter {name!r} of mine collides" in refusal(learners="./own.py:RULE")
    assert f"line 1: The option {name!r} of ./own.py:loop collides" in refusal(envs="./own.py:loop")


def test_a_parameter_and_an_option_cannot_share_a_name(own, refusal):
    own(parameter="'states', 1.0", options="decay=1")
    assert "collides with the parameter 'states' of mine" in refusal(learners="./own.py:RULE")
    assert "collides with the parameter 'decay' of tdc" in refusal(envs="./own.py:loop")


def test_a_number_and_a_flag_cannot_share_a_name(own, refusal):
    own(parameter="'average', 0.5")
    assert "collides with the flag 'average' of ro-td" in refusal(learners="[ro-td, './own.py:RULE']")


def test_a_preset_with_nothing_in_range(own, refusal):
    own(parameter="'kappa', low=100")
    assert "no preset value" in refusal(learners="{name: './own.py:RULE', kappa: meyer2021}")


@pytest.mark.parametrize(("name", "free"), [("seed", "instance"), ("weights", "my_weights")])
def test_the_refusal_gives_a_name_that_works(own, read, refusal, name, free):
    own(parameter=f"{name!r}, 1.0")
    assert f"for example to {free!r}" in refusal(learners="./own.py:RULE")
    own(parameter=f"{free!r}, 1.0")
    assert read(learners="./own.py:RULE").groups[0].axes[free] == (1,)


def test_everyday_words_stay_the_users(own, read):
    own(parameter="'configs', 1.0", options="problem=1, low=0")
    assert read(learners="{name: './own.py:RULE', configs: [2, 3]}", envs="./own.py:loop").groups[0].size == 2


def test_another_tools_name_for_a_parameter_is_translated(refusal):
    assert "`kappa` here" in refusal(grid="{alpha: 0.1, eta: 2}")
    assert "`kappa` here" in refusal(learners="{name: tdc, eta: 2}")


def test_inspect_takes_an_option_in_capitals(own):
    path = own(options="N=1")
    assert (
        "fixed_point"
        in CliRunner().invoke(inspect, [f"{path}:loop", "--set", "N=3"], catch_exceptions=False).output
    )
