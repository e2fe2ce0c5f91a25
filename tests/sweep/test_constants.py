"""ABTD's ξ₀ and ξ_max are the least and greatest 1/max(π, μ) of the problem (Ghiassian and Sutton 2021)."""

import numpy as np
import pandas as pd
import pytest

import gtdsweep
from gtdsweep import FiniteMDP, InputError, make_problem
from gtdsweep.tracking.content.runs import sweep_runs

XI = ["xi_zero", "xi_max"]
ABTD = {"name": "abtd", "alpha": 0.05, "zeta": 0.9}
WALK = {"name": "random-walk", "target_right": 0.8}  # the larger probabilities are 0.8 and 0.5
# The second action is never taken in state 0, and state 1 is never reached.
UNREACHED = FiniteMDP(
    transitions=np.tile([1.0, 0], (2, 3, 1)),
    rewards=np.ones((2, 3)),
    target=[[0.8, 0, 0.2], [0.01, 0.01, 0.98]],
    behaviour=[[0.6, 0, 0.4], [0.01, 0.01, 0.98]],
    features=np.eye(2),
    start=[1, 0],
    gamma=0.5,
)
CART_POLE = {"name": "gymnasium", "id": "CartPole-v1", "gamma": 0.5, "test_states": 4, "rollouts": 2}


def submit(store, envs, learners=ABTD, **keys):
    sweep = {
        "steps": 300,
        "seeds": 2,
        "holdout_seeds": 2,
        "metrics": "rmsve",
        "envs": envs,
        "learners": learners,
    }
    return gtdsweep.submit(sweep | keys, store, executor="inline", track="none")


def assert_runs_with(store, env, xi, **keys):
    given = ABTD | dict(zip(XI, xi, strict=True))
    own, spelled_out = submit(store / "a", env, **keys).best(), submit(store / "b", env, given, **keys).best()
    assert own[XI].to_numpy()[0] == pytest.approx(xi)
    assert own["score"][0] == pytest.approx(spelled_out["score"][0], rel=1e-9)


@pytest.mark.parametrize(
    ("env", "xi"),
    [
        ("collision", (1, 2)),
        ({"name": "collision", "instance": {"per": "seed"}}, (1, 2)),
        ("four-rooms", (1, 4)),
        ({"name": "four-rooms", "high_variance": True}, (1, 100)),
        ("baird", (1, 7 / 6)),
        (WALK, (1.25, 2)),
        (UNREACHED, (1.25, 2.5)),
        (make_problem("four-rooms"), (1, 4)),
        (CART_POLE, (2, 2)),
    ],
)
def test_each_problem_has_its_own(tmp_path, env, xi):
    assert_runs_with(tmp_path, [env], xi)


def test_a_logs_come_from_its_rows(tmp_path):
    rows = {"obs_0": [0, 1] * 30, "next_obs_0": [1, 0] * 30, "reward": 1.0, "terminated": [False, True] * 30}
    pd.DataFrame(rows | {"pi": [0.1, 0.8] * 30, "mu": [0.2, 0.5] * 30}).to_csv(
        tmp_path / "log.csv", index=False
    )
    env = {"name": str(tmp_path / "log.csv"), "gamma": 0.9, "features": "one-hot"}
    assert_runs_with(tmp_path, [env], (1.25, 5), metrics="rmsre")


def test_samples_have_those_of_their_steps():
    steps, values = (
        make_problem("four-rooms").sample(2000),
        {"alpha": 0.05, "zeta": 0.9, "theta0": np.ones(12)},
    )
    own, right, wrong = (
        gtdsweep.fit("abtd", steps, **values, **xi) for xi in ({}, {"xi_max": 4}, {"xi_max": 2})
    )
    assert np.array_equal(own, right)
    assert not np.allclose(own, wrong)


def test_pooled_and_transferred_problems_keep_their_own(tmp_path):
    envs, searched = ["collision", "four-rooms"], ABTD | {"alpha": [0.01, 0.02]}
    keys = {"select": {"across": "env"}, "search": {"widen": True, "halving": True}}
    pooled = submit(tmp_path / "pooled", envs, searched, **keys)
    assert set(map(tuple, pooled.cells()[["env", "xi_max"]].to_numpy())) == {
        ("collision", 2),
        ("four-rooms", 4),
    }
    assert pooled.best()["xi_max"].isna().all()
    shown = [run.params for run in sweep_runs(pooled._stored, "cells")]
    assert {(each.get("env"), each["xi_max"]) for each in shown if "xi_max" in each} == {
        ("collision", "2.0"),
        ("four-rooms", "4.0"),
    }
    assert pooled.status()["state"] == "done"
    apart = submit(tmp_path / "apart", envs)
    assert apart.best(across="env")["score"][0] == pytest.approx(apart.best()["score"].mean())
    moved = submit(tmp_path / "moved", "collision", transfer={"envs": "four-rooms"}).transfer()
    assert moved["holdout"][0] == pytest.approx(apart.best()["holdout"][1])


def test_cells_that_ran_with_collisions_values_are_reused_where_those_make_no_difference(tmp_path, capsys):
    envs, zetas = ["collision", "four-rooms"], ABTD | {"zeta": [0, 0.5, 0.9]}
    submit(tmp_path, envs, zetas | {"xi_zero": 1, "xi_max": 2})
    reused = submit(tmp_path, envs, zetas).cells()
    assert "12 cells, 2 to run" in capsys.readouterr().err
    assert reused.equals(submit(tmp_path / "fresh", envs, zetas).cells())


@pytest.mark.parametrize(
    ("env", "cause"),
    [
        (CART_POLE | {"target": lambda observation: [0.3, 0.7]}, "cannot be known"),
        ({"name": "random-mdp-small", "off_policy": True, "instance": {"per": "seed"}}, "differ between"),
    ],
)
def test_they_must_be_given_where_they_are_unknown_and_have_an_effect(tmp_path, env, cause):
    with pytest.raises(InputError, match=f"{cause}.*Give xi_zero and xi_max"):
        submit(tmp_path, [env])
    for entry in (ABTD | {"zeta": 0}, ABTD | {"xi_zero": 1, "xi_max": 3}):
        assert submit(tmp_path, [env], entry).status()["state"] == "done"


def test_listed_configurations_give_one_everywhere_or_nowhere(tmp_path):
    with pytest.raises(InputError, match="cannot take it from the problem"):
        submit(
            tmp_path, "collision", {"name": "abtd", "configs": [{"alpha": 0.1}, {"alpha": 0.2, "xi_max": 3}]}
        )
