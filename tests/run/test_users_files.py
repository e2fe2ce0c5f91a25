"""Users' Python files, as they really write them."""

import subprocess
import sys

import pytest
from support.sweeps import submit

import gtdsweep
from gtdsweep.learners.catalogue import find_learner
from gtdsweep.run.executors import inline

PROBLEM = """
import numpy as np, gtdsweep
AT_LOAD = np.random.rand()

def mdp():
    reward = np.full((2, 1), {reward})
    return gtdsweep.FiniteMDP(
        transitions=np.full((2, 1, 2), 0.5), rewards=reward, target=np.ones((2, 1)), features=np.eye(2),
        start=[1, 0], gamma=0.5,
    )
"""
RULE = """
from gtdsweep.learners import Learner, Update
MINE = Learner("mine", lambda s: Update(s.delta * s.e))
"""


@pytest.mark.parametrize("reward", ["np.random.rand()", "AT_LOAD"])
def test_a_problem_that_is_not_seeded_is_refused(tmp_path, reward):
    (tmp_path / "p.py").write_text(PROBLEM.format(reward=reward))
    with pytest.raises(gtdsweep.InputError, match="Seed its random numbers"):
        submit(tmp_path, envs=f"{tmp_path}/p.py:mdp")
    assert not list(tmp_path.rglob("*.parquet"))


def test_editing_a_problem_does_not_disturb_a_running_sweep(tmp_path, monkeypatch):
    path, attempt = tmp_path / "p.py", inline.attempt
    path.write_text(PROBLEM.format(reward=1))
    monkeypatch.setattr(inline, "attempt", lambda task: path.write_text("edited") and attempt(task))
    results = submit(tmp_path, envs=f"{path}:mdp", noise={"features": [0, 1]})
    assert results.status()["state"] == "done"


def test_a_files_own_additions_to_the_path_stay_and_ours_go(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    before = list(sys.path)
    (tmp_path / "r.py").write_text(f"import sys; sys.path.append('their-library'){RULE}")
    find_learner("r.py:MINE", tmp_path)
    assert sys.path == [*before, "their-library"]


def test_a_script_that_submits_itself_is_told_to_guard_the_call(tmp_path):
    sweep = {"steps": 10, "seeds": 1, "envs": "boyan", "learners": "me.py:MINE", "grid": {"alpha": 0.1}}
    (tmp_path / "me.py").write_text(f"{RULE}import gtdsweep; gtdsweep.submit({sweep}, executor='inline')")
    ended = subprocess.run([sys.executable, "me.py"], cwd=tmp_path, capture_output=True, text=True)
    assert "me.py loads itself" in ended.stderr.splitlines()[-1]
