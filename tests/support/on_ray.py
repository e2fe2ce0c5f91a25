"""A user's project and ways to compare its results, for the tests on Ray."""

import numpy as np
from pandas.testing import assert_frame_equal

import gtdsweep

TDRC = """\
from gtdsweep.learners import KAPPA, Learner, Parameter, Update, Vector, dot
from neighbour import regression

def rule(s):
    direction = s.delta * s.e - s.c * dot(s.e, s.w) * s.next_phi
    w = s.w + s.kappa * s.alpha * (regression(s) - s.ridge * s.w)
    return Update(direction, w=w)

MINE = Learner("mine", rule, variables=[Vector("w")], parameters=[KAPPA, Parameter("ridge", 1.0, low=0)])
"""
NEIGHBOUR = """\
from gtdsweep.learners import dot

def regression(s):
    return s.delta * s.e - s.phi * dot(s.phi, s.w)
"""
PROBLEM = """\
from pathlib import Path
import numpy as np
from gtdsweep import FiniteMDP

def saved(gamma=0.5):
    return FiniteMDP(**{**np.load(Path(__file__).parents[1] / "mdp.npz"), "gamma": gamma})
"""
SWEEP = """\
steps: 200
seeds: 3
envs: [baird, ./mdp.npz, "./envs/own.py:saved"]
noise: {features: 2}
learners: [tdrc, "./my_tdrc.py:MINE", lstd]
grid: {alpha: [0.001, 0.01, 0.1, 4], kappa: [0.1, 1]}
"""


def write_project(folder):
    """It has an `envs` package of its own, as many in this field do."""
    (folder / "envs").mkdir(parents=True)
    files = {"my_tdrc.py": TDRC, "neighbour.py": NEIGHBOUR, "envs/own.py": PROBLEM, "own.yaml": SWEEP}
    for name, text in (files | {"envs/__init__.py": "raise SystemExit('not ours')"}).items():
        (folder / name).write_text(text)
    random = np.random.default_rng(0)
    np.savez(
        folder / "mdp.npz", transitions=random.dirichlet(np.ones(4), (4, 2)), rewards=random.random((4, 2)),
        target=np.full((4, 2), 0.5), features=random.random((4, 3)), start=np.full(4, 0.25), gamma=0.9,
    )  # fmt: skip
    return folder / "own.yaml"


def assert_same_results(name, store, expected_store):
    found, expected = gtdsweep.load(name, store), gtdsweep.load(name, expected_store)
    assert len(found.cells()) == expected._stored.sweep.cell_count - expected.status().get("skipped", 0)
    for table in ("cells", "best", "curves"):
        assert_frame_equal(getattr(found, table)(), getattr(expected, table)(), check_exact=True)


def assert_own_tdrc_is_the_built_in(store):
    results, scores = gtdsweep.load("own", store), ["env", "alpha", "seed", "rmspbe_final", "rmspbe_auc"]
    own, built_in = (results.cells(learner=name)[scores] for name in ("mine", "tdrc"))
    assert len(own) == 72
    assert_frame_equal(own, built_in, check_exact=True)
