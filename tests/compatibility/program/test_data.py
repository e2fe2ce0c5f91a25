"""Logs, Gymnasium and sparse features, and handing a sweep over."""

from pathlib import Path
from zipfile import ZipFile

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.sparse import eye_array

import gtdsweep

SWEEP = {"name": "first", "steps": 40, "seeds": 2, "learners": "td", "grid": {"alpha": 0.1}}


def submit(sweep):
    return gtdsweep.submit(sweep, executor="inline", track="none", engine="numpy")


def test_a_log_is_the_same_as_a_file_and_as_a_frame():
    """An episode is one step, which pays the observation. So the value is the observation."""
    x = np.random.default_rng(0).random(400)
    log = pd.DataFrame({"obs_0": x, "next_obs_0": 0.0, "reward": x, "terminated": True})
    log.to_parquet("robot.parquet")
    file, frame = (
        submit(SWEEP | {"steps": 400, "envs": [{"name": each, "gamma": 0.9, "features": "raw"}]}).best()
        for each in ("./robot.parquet", log)
    )
    assert file["holdout"].item() == frame["holdout"].item() < file["zero_score"].item() / 5


def test_a_gymnasium_table_is_solved_for_a_users_policy():
    """Walking right along this lake reaches the goal in two steps."""
    Path("policy.py").write_text("def right(observation):\n    return 2\n")
    options = {"kwargs": {"desc": ["SFG"], "is_slippery": False}, "target": "./policy.py:right"}
    lake = gtdsweep.make_problem("gymnasium", id="FrozenLake-v1", gamma=0.5, **options)
    assert_allclose(lake.fixed_point()[:2], [0.5, 1])


def test_features_may_be_sparse():
    phi = eye_array(11, 1000, format="csr")
    data = gtdsweep.Transitions(phi[:-1], [1] * 10, phi[1:], gamma=0.9)
    assert_allclose(gtdsweep.fit("td", data, alpha=0.1, engine="numpy"), [0.1] * 10 + [0] * 990)


def test_a_sweep_is_exported_renamed_and_deleted():
    results = submit(SWEEP | {"envs": "boyan", "learners": "./my_rule.py:MY_TDRC"})
    best = results.best()
    assert "MY_TDRC" in results.sweep_text()
    results.export("first.zip")
    with ZipFile("first.zip") as archive:
        assert {"sweep.yaml", "my_rule.py", "versions.txt", "tables/cells.parquet"} <= {*archive.namelist()}
    gtdsweep.rename("first", "second")
    pd.testing.assert_frame_equal(gtdsweep.load("second").best(), best)
    gtdsweep.delete("second")
    with pytest.raises(gtdsweep.InputError):
        gtdsweep.load("second")


def test_tables_and_the_numbers_of_figures_are_saved(results):
    gtdsweep.save_table(results.best(), "best.csv")
    assert_allclose(pd.read_csv("best.csv")["holdout"], results.best()["holdout"])
    assert_allclose(sorted(results.plot_data("bars")["mean"]), sorted(results.best()["holdout"]))
    assert_allclose(results.plot("bars", size=(3.25, 2.4)).get_size_inches(), (3.25, 2.4))
