"""An axis of names in a sweep's tables and searches."""

import numpy as np
import pytest
from support.sweeps import assert_identical, submit

import gtdsweep

SWEEP = {
    "steps": 60,
    "noise": {"features": 0},
    "learners": ["tdc", "lstd"],
    "grid": {"alpha": [0.003, 0.03], "optimizer": ["adam", "sgd", "adagrad"], "beta1": [0.5, 0.9]},
}


def run(store, **changes):
    return submit(store, {"engine": "numpy"}, **SWEEP | changes)


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    return run(tmp_path_factory.mktemp("store"))


def test_each_cell_ran_the_scheme_that_its_row_names(results):
    problem, cells = gtdsweep.make_problem("random-mdp-small"), results.cells(learner="tdc", seed=1)
    assert cells["optimizer"].tolist() == 2 * ["sgd", "sgd", "adagrad", "adagrad", "adam", "adam"]
    for cell in cells.itertuples():
        values = {"alpha": cell.alpha, "optimizer": cell.optimizer, "beta1": cell.beta1}
        theta = gtdsweep.fit("tdc", problem.sample(60, seed=1), engine="numpy", **values)
        assert cell.rmspbe_final == pytest.approx(problem.error("rmspbe", theta), rel=1e-12)


def test_filters_and_sql_take_names(results):
    assert set(results.configs(optimizer=["ADAM", "sgd"])["optimizer"]) == {"adam", "sgd"}
    assert set(results.configs(optimizer=None)["learner"]) == {"lstd"}
    assert results.configs(optimizer=3).empty
    assert results.sql("select count(*) as n from cells where optimizer = 'adagrad'")["n"][0] == 12


def test_a_cell_that_is_not_a_winner_replays_under_its_scheme(results):
    where = {"optimizer": "adagrad", "alpha": 0.003, "beta1": 0.5}
    last = results.curves(**where).query("step == 60")["rmspbe"]
    np.testing.assert_allclose(last, results.cells(**where)["rmspbe_final"], rtol=1e-9)


def test_neither_a_name_nor_a_beta_with_no_effect_is_at_an_edge(results):
    table = results.best(top=12, learner="tdc")
    assert set(zip(table["optimizer"], table["at_edge"], strict=True)) == {
        ("sgd", "alpha"),
        ("adagrad", "alpha"),
        ("adam", "alpha, beta1"),
    }


def test_sensitivity_lists_the_names_near_the_best(results):
    configs, table = results.configs(learner="tdc"), results.sensitivity(learner="tdc").set_index("parameter")
    near = configs[configs["score"] <= 1.1 * configs["score"].min()]
    assert set(table.loc["optimizer", "choices"].split(", ")) == set(near["optimizer"])
    assert table.loc["optimizer", ["low", "high"]].isna().all()
    assert table["choices"].isna().tolist() == [True, False, True]


def test_plain_cells_and_sgds_stand_for_one_another(tmp_path):
    def files():
        return set(tmp_path.rglob("*.parquet"))

    plain = {"learners": "tdc", "grid": {"alpha": [0.003, 0.03]}}
    before, stored = run(tmp_path, **plain).cells(), files()
    named = run(tmp_path, learners="tdc", grid=plain["grid"] | {"optimizer": "sgd"}).cells()
    assert files() == stored
    assert_identical(named, before)
    run(tmp_path)
    assert_identical(run(tmp_path, **plain).cells(), before)


def test_widening_leaves_names_alone(tmp_path):
    grid = {"alpha": [1e-4, 2e-4], "optimizer": ["adagrad", "rmsprop"]}
    configs = run(tmp_path, learners="td", grid=grid, search={"widen": True}).configs()
    assert configs["alpha"].max() > 2e-4
    assert set(configs["optimizer"]) == {"adagrad", "rmsprop"}


def test_a_diverged_cell_is_diagnosed_under_its_scheme(tmp_path):
    found = run(tmp_path, learners="td", grid={"alpha": 1e20, "optimizer": "adam"}).diagnose()
    assert "optimizer=adam" in found.summary
    assert (found.step, found.norms["theta"].iloc[-1]) == (1, pytest.approx(1e20))


def test_a_dry_run_expects_adam_to_cost_more_and_not_to_diverge(tmp_path):
    def seconds(optimizer, alpha):
        grid = {"optimizer": optimizer, "alpha": alpha, "kappa": np.linspace(0.1, 1, 2000)}
        changes = SWEEP | {"steps": 10**6, "learners": "tdc", "grid": grid}
        return submit(tmp_path, {"dry_run": True}, **changes)["seconds"][0]

    assert seconds("adam", 100) > 1.5 * seconds("sgd", 0.001)
