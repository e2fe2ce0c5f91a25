"""Step-size schemes, searches and pools, and the tables that go with them."""

import math

import pytest

import gtdsweep

SWEEP = {"steps": 60, "seeds": 2, "holdout_seeds": 2, "checkpoints": 2, "envs": "boyan", "learners": "td"}


def submit(**keys):
    return gtdsweep.submit(SWEEP | keys, executor="inline", track="none", engine="numpy")


def test_a_scheme_is_an_axis_and_a_keyword_of_fit():
    results = submit(grid={"alpha": 0.5, "optimizer": ["sgd", "adagrad", "adam"], "beta1": 0.5})
    cell = results.cells(optimizer="adam", seed=0)
    problem = gtdsweep.make_problem("boyan")
    theta = gtdsweep.fit("td", problem.sample(60), engine="numpy", alpha=0.5, optimizer="adam", beta1=0.5)
    assert cell["rmspbe_final"].item() == pytest.approx(problem.error("rmspbe", theta))
    assert results.sensitivity()[["parameter", "choices"]].shape == (1, 2)
    assert results.sensitivity()["parameter"].item() == "optimizer"


def test_entries_have_their_own_labels_limits_and_listed_configurations():
    learners = [
        "vtrace",
        {"name": "vtrace", "label": "clipped", "clip": [1, math.inf]},
        {"name": "tdrc", "configs": [{"alpha": 0.01, "kappa": 1}, {"alpha": 0.1, "kappa": 0.25}]},
        {"name": "atd", "max_rank": [1, 2]},  # the release called it `rank`
        {"name": "lars-td", "eta": 0.1},
    ]
    configs = submit(envs="collision", learners=learners, grid={"alpha": 0.01}).configs().set_index("label")
    assert configs.loc["clipped", "clip"].tolist() == [1, math.inf]
    assert configs.loc["clipped", "score"].iloc[1] == configs.loc["vtrace", "score"]
    assert configs.loc["tdrc", ["alpha", "kappa"]].to_numpy().tolist() == [[0.01, 1], [0.1, 0.25]]
    assert configs.loc["atd", "max_rank"].tolist() == [1, 2]


def test_samples_are_drawn_within_their_ranges():
    grid = {"alpha": {"log_uniform": [1e-3, 0.1]}, "lambda": {"uniform": [0, 1]}}
    configs = submit(grid=grid, search={"samples": 5}, select={"metric": "rmsve"}, metrics="rmsve").configs()
    assert configs["alpha"].nunique() == configs["lambda"].nunique() == 5
    assert configs["alpha"].between(1e-3, 0.1).all()


def test_a_search_widens_an_axis_that_is_too_small():
    grid = {"alpha": {"base": 2, "from": -4, "to": -2}}
    results = submit(grid=grid, select={"by": "area"}, search={"widen": True, "halving": True})
    assert results.best()["alpha"].item() > 0.25
    assert any("alpha" in note for note in results.search_notes())


def test_a_pool_has_one_winner_and_a_seed_may_choose_its_instance():
    keys = {"grid": {"alpha": [0.01, 0.1]}}
    pooled = submit(envs=[{"name": "collision", "instance": [0, 1]}], select={"across": ["instance"]}, **keys)
    assert pooled.best()["problems"].tolist() == [2]
    assert len(pooled.best(across=[])) == 2
    assert len(submit(envs=[{"name": "collision", "instance": {"per": "seed"}}], **keys).cells()) == 4


def test_a_leaderboard_has_one_leader_on_each_problem(results, rows, store):
    board = results.leaderboard(holm=False, baseline="tdc")
    assert (board["standing"] == "leader").sum() == 1
    assert board.set_index("label").loc["tdc", "relative"] == 1
    printed = rows("leaderboard", "study", "--holm", "--baseline", "tdc", "--store", store)
    assert [row["holdout"] for row in printed] == board["holdout"].tolist()


def test_a_run_that_diverged_is_diagnosed(results):
    assert "alpha=50" in results.diagnose(label="tdc", alpha=50).summary
    star = gtdsweep.make_problem("baird")
    found = gtdsweep.learners.diagnose("td", star.sample(500), {"alpha": 0.5}, star.theta0, limit=1e3)
    assert found.summary
    assert found.norms["theta"].iloc[-1] > 1e3
