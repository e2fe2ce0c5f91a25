"""The tables, figures and reports of a stored sweep."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import gtdsweep
from gtdsweep.report.document import Listing, Picture, Section, Table, Warnings, write_page
from gtdsweep.report.page import sweep_section

CONFIGURATION = """
    env instance off_policy states actions n_features gamma steps theta0 noise_features noise_sigma noise_mode
    normalize learner label alpha kappa eta nu lambda decay
"""
SCORES = "rmspbe_final rmspbe_auc rmsve_final rmsve_auc"
COLUMNS = {
    "cells": f"seed diverged diverged_at {SCORES}",
    "configs": f"score stderr seeds diverged {SCORES} {' '.join(f'{s}_stderr' for s in SCORES.split())}",
    "best": "score stderr seeds holdout holdout_low holdout_high p_best at_edge zero_score rank note",
    "compare": """
        holdout baseline_holdout difference difference_low difference_high verdict samples baseline_samples
    """,
    "transfer": "tuned_noise_features holdout holdout_low holdout_high zero_score note",
    "curves": "seed step rmspbe rmsve",
    "weights": "seed feature is_noise weight",
}


@pytest.mark.parametrize("method", COLUMNS)
def test_a_table_has_its_documented_columns_in_order_and_takes_filters(results, method):
    table = getattr(results, method)(learner="tdca-ist", kappa=[0.5, 1], lambda_=0)
    expected = CONFIGURATION.split() + COLUMNS[method].split()
    assert isinstance(table, pd.DataFrame)
    assert [column for column in table if column in expected] == expected
    assert set(table["learner"]) == {"tdca-ist"}


def test_a_cell_is_what_fit_gives(results):
    problem = gtdsweep.make_problem("random-mdp-small", noise_features=2, noise_sigma=0.5)
    theta = gtdsweep.fit(
        "tdc", problem.sample(steps=200, seed=1), theta0=problem.theta0, alpha=0.01, kappa=0.5
    )
    cell = {"learner": "tdc", "alpha": 0.01, "kappa": 0.5, "seed": 1}
    assert results.cells(**cell)["rmsve_final"].item() == pytest.approx(problem.error("rmsve", theta))
    assert results.cells(**cell)["rmsve_auc"].item() == pytest.approx(results.curves(**cell)["rmsve"].mean())
    weights = results.weights(**cell)
    assert weights["weight"].tolist() == pytest.approx(theta)
    assert weights["is_noise"].tolist() == [False] * 10 + [True] * 2


def test_cells_are_filtered_by_seed_divergence_and_missing_parameters(results):
    diverged = results.cells(diverged=True, seed=[0, 1])
    assert (set(diverged["alpha"]), set(diverged["seed"]), set(diverged["diverged_at"])) == (
        {50},
        {0, 1},
        {50},
    )
    assert np.isinf(diverged["rmspbe_auc"]).all()
    assert set(results.cells(eta=None)["learner"]) == {"tdc"}
    with pytest.raises(gtdsweep.InputError):
        results.cells(colour="red")


def test_best_ranks_the_configurations_by_the_chosen_score(results):
    configs = results.configs(metric="rmsve", by="auc", learner="tdc")
    best = results.best(metric="rmsve", by="auc", top=3, learner="tdc")
    assert best["score"].tolist() == sorted(configs["rmsve_auc"])[:3]
    assert best["rank"].tolist() == [1, 2, 3]
    pd.testing.assert_frame_equal(results.best("rmsve", "auc", 3, learner="tdc"), best)
    pd.testing.assert_frame_equal(results.configs("rmsve", "auc", learner="tdc"), configs)


def test_held_out_scores_agree_across_the_tables(results):
    best, curves = results.best(), results.curves(holdout=True)
    final = curves[curves["step"] == 200].groupby("label")["rmspbe"].mean()
    assert best["holdout"].tolist() == pytest.approx(final[best["label"]].tolist())
    assert ((best["holdout_low"] < best["holdout"]) & (best["holdout"] < best["holdout_high"])).all()
    compared = results.compare("tdca-ist", label="tdc").iloc[0]
    assert compared["difference"] == pytest.approx(final["tdc"] - final["tdca-ist"])
    assert compared["verdict"] in ("better", "worse", "within noise")


@pytest.mark.parametrize(
    ("method", "first"),
    [
        ("compare", {"baseline": "tdc"}),
        ("transfer", {}),
        ("curves", {"holdout": True}),
        ("weights", {"holdout": True}),
    ],
)
def test_the_score_is_chosen_by_keyword_or_by_position(results, method, first):
    table = getattr(results, method)
    chosen = table(**first, metric="rmsve", by="auc")
    pd.testing.assert_frame_equal(table(*first.values(), "rmsve", "auc"), chosen)
    if "holdout" in first:
        assert set(chosen["seed"]) == {2**31, 2**31 + 1}
        assert set(chosen["alpha"]) == set(results.best("rmsve", "auc")["alpha"])
    else:
        assert chosen["holdout"].tolist() != table(**first)["holdout"].tolist()


def test_status_and_sql_count_the_cells(results):
    expected = {
        "name": "study",
        "state": "done",
        "cells": 54,
        "done": 54,
        "diverged": 18,
        "failed": 0,
        "error": "",
    }
    assert expected.items() <= results.status().items()
    assert results.sql("select count(*) as n from cells where diverged and lambda_ = 0")["n"].item() == 18
    assert (
        results.sql(query="select min(score) as s from configs")["s"].item() == results.best()["score"].min()
    )


@pytest.mark.parametrize("kind", ["curves", "weights", "noise", "sensitivity", "heatmap"])
def test_each_kind_of_figure_draws_something(results, kind):
    axes = {"sensitivity": {"x": "eta"}, "heatmap": {"x": "eta", "y": "kappa"}}.get(kind, {})
    figure = results.plot(kind, metric="rmsve", by="auc", label="tdca-ist", **axes)
    assert isinstance(figure, Figure)
    assert any(panel.has_data() for panel in figure.axes)


def test_a_page_of_ones_own_holds_its_parts_in_order(results):
    parts = [
        "A paragraph.",
        Table("Against TDC", results.compare("tdc")),
        Picture("Learning curves", results.plot("curves", seed=2**31)),
        Section("Inner heading", [Warnings(["Mind the gap."]), Listing("a listing")]),
    ]
    write_page("My title", [Section("Does it help?", parts)], "mine.html")
    page = Path("mine.html").read_text(encoding="utf-8")
    texts = ["My title", "A paragraph.", "Against TDC", "Learning curves", "Mind the gap.", "a listing"]
    places = [page.index(text) for text in texts]
    assert places == sorted(places)
    assert "tdca-ist" in page


def test_a_sweep_becomes_a_report_or_a_section_of_a_page(command):
    sweep = {"steps": 20, "seeds": 2, "envs": "boyan", "learners": "td", "grid": {"alpha": 0.1}}
    first, second = (
        gtdsweep.submit(sweep | {"name": name}, executor="inline", track="none")
        for name in ("first", "second")
    )
    first.report(output="report.html")
    write_page("My study", [sweep_section(second)], "section.html")
    command("report", "first", "second", "--output", "both.html", "--store", "gtdsweep-results")
    for file, names in {"report": ["first"], "section": ["second"], "both": ["first", "second"]}.items():
        page = Path(f"{file}.html").read_text(encoding="utf-8")
        assert all(text in page for text in [*(f">{name}<" for name in names), "<table", "data:image/"])
