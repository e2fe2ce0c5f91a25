"""The metric `nonzeros` is shown beside the errors, and never taken for one."""

import numpy as np
import pytest
from support.commands import invoke
from support.sweeps import assert_identical, resolved, submit

from gtdsweep import InputError, make_problem
from gtdsweep.envs import Problem
from gtdsweep.figures.plotting import make_chart, reported_figures
from gtdsweep.learners import Learner, Parameter, Update
from gtdsweep.tables.formats import render

SWEEP = {
    "steps": 60,
    "envs": "random-walk",
    "noise": {"features": 20, "sigma": 0.1},
    "learners": ["td", "td-ist"],
    "grid": {"alpha": [0.03, 0.3, 1e30], "eta": [0.003, 0.03, 10]},
    "metrics": ["nonzeros", "rmsve"],
}
WIDTH = 25


def run(store, **changes):
    return submit(store, {"engine": "numpy"}, **SWEEP | changes)


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    return run(tmp_path_factory.mktemp("store"))


def chart(results, kind, x=None, y=None):
    return make_chart(results._stored, kind, "nonzeros", "final", label="td-ist", x=x, y=y)


def test_it_needs_no_model():
    class Blind:
        metrics = ()

    problem = Problem(make_problem("boyan").sampler, Blind(), np.zeros(4), 4, "blind")
    assert problem.error("nonzeros", [0, -0.0, 1e-300, -2]) == 2
    assert problem.error("nonzeros", [[0, 0, 0, 0], [0, np.nan, 0, 1]]).tolist() == [0, np.inf]


def test_cells_count_their_weights_and_keep_their_errors(results, tmp_path):
    cells, weights = results.cells(), results.weights(label="td-ist")
    winner = {name: weights[name][0] for name in ("label", "alpha", "eta")}
    counts = (weights["weight"] != 0).groupby(weights["seed"]).sum().tolist()
    assert results.cells(**winner)["nonzeros_final"].tolist() == counts and 0 < max(counts) < WIDTH
    assert (cells.query("eta == 10 and alpha < 1")["nonzeros_final"] == 0).all()
    assert np.array_equal(np.isinf(cells["nonzeros_final"]), cells["diverged"]) and cells["diverged"].any()
    plain = run(tmp_path, metrics="rmsve")
    assert_identical(cells[plain.cells().columns], plain.cells())
    assert_identical(results.best().drop(columns="nonzeros_final"), plain.best())


def test_best_shows_it_beside_the_error(results):
    best = results.best(top=9)
    same = best.merge(results.configs(), on=["label", "alpha", "eta"])
    assert len(same) == len(best) and same["nonzeros_final_x"].equals(same["nonzeros_final_y"])
    assert best["nonzeros_final"][0] == WIDTH
    assert "nonzeros_final" in render(results.best(), "table")


def test_it_never_chooses_a_winner(results):
    sweep = {"steps": 9, "seeds": 1, "envs": "boyan", "learners": "td", "grid": {"alpha": 0.1}}
    assert results._stored.sweep.select.metric.name == "rmsve"
    assert resolved(sweep | {"metrics": "nonzeros"}).select.metric.name == "rmspbe"
    with pytest.raises(InputError, match="one that learns nothing would win"):
        resolved(sweep | {"select": {"metric": "nonzeros"}})
    for table in (results.best, results.compare, results.sensitivity):
        with pytest.raises(InputError, match="one that learns nothing would win"):
            table(metric="nonzeros")
    assert_identical(results.curves(metric="nonzeros"), results.curves())


def test_figures_count_for_the_configurations_of_least_error(results):
    configs = results.configs(label="td-ist").sort_values("score", kind="stable")
    (series,) = chart(results, "sensitivity", "eta").panels[0].series
    assert series.mean == pytest.approx(configs.groupby("eta")["nonzeros_final"].first().to_numpy())
    assert series.mean.tolist() != configs.groupby("eta")["nonzeros_final"].min().tolist()
    (heatmap,) = chart(results, "heatmap", "alpha", "eta").panels
    assert (heatmap.x.points[0], heatmap.y.points[0]) == tuple(configs.iloc[0][["alpha", "eta"]])
    assert heatmap.limits == pytest.approx([0, configs.query("diverged == 0")["nonzeros_final"].max()])
    curves, runs = chart(results, "curves"), results.curves(holdout=True, label="td-ist")
    assert curves.panels[0].series[0].mean == pytest.approx(
        runs.groupby("step")["nonzeros"].mean().to_numpy()
    )
    assert "chosen by rmsve_final" in curves.caption


@pytest.mark.parametrize("options", [{"kind": "curves"}, {"kind": "sensitivity", "x": "eta"}])
def test_its_axis_is_linear_and_holds_every_count(results, options):
    (axes,) = results.plot(metric="nonzeros", **options).axes
    low, high = axes.get_ylim()
    assert axes.get_yscale() == "linear" and low < 0 < WIDTH < high
    assert not axes.texts  # such as that θ = 0 is the exact solution


def test_the_help_of_the_table_that_can_show_it_calls_nothing_an_error():
    assert "error" not in invoke("transfer", "--help").stdout


def test_the_report_draws_it(results):
    figures = reported_figures(results._stored.sweep)
    drawn = [(kind, options.get("x")) for kind, options in figures if options.get("metric") == "nonzeros"]
    assert drawn == [("curves", None), ("sensitivity", "eta")]


def test_it_is_not_scaled_by_its_value_at_the_start(tmp_path):
    scaled = run(tmp_path, learners="td", grid={"alpha": 0.3}, select={"scale": "start"})
    assert scaled.best()["nonzeros_final"].tolist() == [WIDTH]
    assert scaled.plot("curves", metric="nonzeros").axes[0].get_ylabel() == "Count of non-zero weights"


def test_a_users_parameter_may_have_its_name_only_in_a_sweep_without_it(tmp_path):
    mine = Learner("mine", lambda s: Update(s.delta * s.e), parameters=[Parameter("nonzeros", 3.0)])
    assert set(run(tmp_path, learners=[mine], grid={"alpha": 0.3}, metrics="rmsve").curves()["nonzeros"]) == {
        3
    }
    with pytest.raises(InputError, match="collides with a column of the metric nonzeros"):
        run(tmp_path, learners=[mine], grid={"alpha": 0.3})
