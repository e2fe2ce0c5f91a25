"""The tables of a real sweep, against `fit`, pandas and SciPy."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support.sweeps import SMALL_CELLS, submit

import gtdsweep
from gtdsweep.tables.latex import to_latex

PARAMETERS = ["alpha", "kappa", "eta", "nu"]
HELD_OUT = [2**31 + j for j in range(6)]


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    changes = {
        "metrics": ["rmspbe", "rmsve"],
        "holdout_seeds": 6,
        "transfer": {"noise": {"features": [0, 8]}},
    }
    return submit(
        tmp_path_factory.mktemp("store"), envs={"name": "random-mdp-small", "theta0": "ones"}, **changes
    )


def errors(row, seeds, noise=3, steps=200):
    problem = gtdsweep.make_problem("random-mdp-small", noise_features=noise, theta0="ones")
    parameters = row[PARAMETERS].dropna().to_dict()
    fits = [
        gtdsweep.fit(row["learner"], problem.sample(steps, s), theta0=problem.theta0, **parameters)
        for s in seeds
    ]
    return problem.error("rmspbe", fits)


@pytest.mark.parametrize(("metric", "by"), [("rmspbe", "final"), ("rmsve", "auc")])
def test_best_is_the_least_mean_of_the_cells(results, metric, by):
    means = results.cells().groupby(["learner", *PARAMETERS], dropna=False)[f"{metric}_{by}"].mean()
    best = results.best(metric=metric, by=by)
    np.testing.assert_allclose(best["score"], means.groupby("learner").min())
    problem = gtdsweep.make_problem("random-mdp-small", noise_features=3)
    np.testing.assert_allclose(best["zero_score"], problem.error(metric, np.zeros(13)))


def test_held_out_scores_come_from_other_seeds_and_are_not_cells(results):
    for _, row in results.best().iterrows():
        assert row["holdout"] == pytest.approx(errors(row, HELD_OUT).mean())
    assert len(results.cells()) == results.status()["done"] == SMALL_CELLS


def test_compare_is_a_paired_test(results):
    baseline, rival = (row for _, row in results.best().iterrows())
    paired = stats.ttest_rel(errors(rival, HELD_OUT), errors(baseline, HELD_OUT))
    [row] = results.compare(baseline="TDC").to_dict("records")
    assert (row["label"], row["baseline"]) == ("tdca-ist", "tdc")
    assert (row["difference_low"], row["difference_high"]) == pytest.approx(
        tuple(paired.confidence_interval())
    )
    assert (row["verdict"] == "within noise") == (paired.pvalue > 0.05)
    goal = errors(baseline, HELD_OUT).mean()
    above = [k for k in range(20, 201, 20) if errors(rival, HELD_OUT, steps=k).mean() > goal]
    assert row["samples"] == (None if above[-1] == 200 else above[-1] + 20)


def test_a_learner_is_within_noise_of_itself(tmp_path):
    twins = submit(
        tmp_path, learners=["tdc", {"name": "tdc", "label": "twin"}], grid={"alpha": [0.003, 0.01]}
    )
    assert twins.compare()[["difference", "verdict"]].to_numpy().tolist() == [[0, "within noise"]]


def test_transfer_runs_the_winners_unchanged(results):
    table, best = results.transfer(), results.best().set_index("label")
    assert table[["noise_features", "tuned_noise_features"]].to_numpy().tolist() == [[0, 3], [8, 3]] * 2
    for _, row in table.iterrows():
        winner = best.loc[row["label"]]
        assert row["holdout"] == pytest.approx(errors(winner, HELD_OUT, noise=row["noise_features"]).mean())


@pytest.mark.parametrize("where", [{}, {"alpha": 0.003, "kappa": 1}, {"alpha": 4, "kappa": 1}])
def test_curves_end_at_the_cells_scores_to_the_bit(results, where):
    curves = results.curves(learner="tdc", **where)
    cells = results.cells(learner="tdc", alpha=curves["alpha"][0], kappa=curves["kappa"][0])
    assert curves["step"].tolist() == list(range(20, 201, 20)) * 3
    assert curves[curves["step"] == 200]["rmsve"].tolist() == cells["rmsve_final"].tolist()


def test_weights_are_the_winners(results):
    weights = results.weights(learner="tdc", seed=1)
    assert weights["is_noise"].tolist() == [False] * 10 + [True] * 3
    problem = gtdsweep.make_problem("random-mdp-small", noise_features=3)
    assert problem.error("rmspbe", weights["weight"]) == pytest.approx(errors(results.best().iloc[0], [1])[0])


def test_filters(results):
    assert len(results.cells(learner="TDC", α="3e-3", seed=[0, 2])) == 4
    assert set(results.cells(eta=None)["learner"]) == {"tdc"}
    assert set(results.cells(diverged=True)["alpha"]) == {4}
    assert results.best(nu=0.5)["learner"].tolist() == ["tdca-ist"]
    assert len(results.cells(learner=results.best()["learner"].unique(), seed=pd.Series([0]))) == 30
    nothing = results.best(alpha=0.5)
    assert nothing.empty
    assert list(nothing) == list(results.best())
    with pytest.raises(gtdsweep.InputError, match="Did you mean 'alpha'"):
        results.cells(alhpa=1)


@pytest.mark.parametrize(
    ("where", "hint"),
    [
        ({"alpha": "0.0031"}, "The nearest alpha is 0.003."),
        ({"alpha": 0.003, "learner": "td"}, ""),
        ({"alpha": "x"}, ""),
    ],
)
def test_a_filter_that_misses_the_grid_is_told_the_nearest_value(results, capsys, where, hint):
    assert results.best(where=where).empty
    assert capsys.readouterr().err.strip().splitlines()[-1].partition(". ")[2] == hint


@pytest.mark.parametrize("asked", [0.1, "inf"])
def test_the_nearest_value_is_of_the_wanted_learner_and_matches_when_pasted(tmp_path, capsys, asked):
    learners = [{"name": "td", "alpha": [1e-3, 0.01234567890124]}, {"name": "tdc", "alpha": 0.1}]
    results = submit(tmp_path, learners=learners, grid={})
    assert results.best(learner="td", alpha=asked).empty
    nearest = capsys.readouterr().err.split()[-1].rstrip(".")
    assert results.best(learner="td", alpha=nearest)["alpha"].tolist() == [0.01234567890124]


def test_each_block_of_a_wide_table_of_cells_names_their_configurations(results):
    headers = [line for line in to_latex(results.cells(learner="tdc")).splitlines() if "seed &" in line]
    assert len(set(headers)) > 1 and all("alpha" in each for each in headers)


def test_sql_reads_the_views_and_no_file(results, tmp_path):
    assert results.sql("select count(*) n from cells where lambda_ = 0 and eta is null")["n"][0] == 18
    assert results.sql("select min(score) s from CONFIGS")["s"][0] == results.best()["score"].min()
    with pytest.raises(gtdsweep.InputError, match="query failed"):
        results.sql(f"copy cells to '{tmp_path / 'out.csv'}'")
    assert not (tmp_path / "out.csv").exists()


def test_columns_keep_their_types_across_problems_and_learners(tmp_path):
    envs = [{"name": "random-walk", "features": "inverted"}, "baird"]
    noise = {"features": 2, "sigma": [[0.5, 2]]}
    cells = submit(
        tmp_path, envs=envs, noise=noise, learners=["ro-td", "lstd"], grid={"alpha": 0.01}, seeds=1
    ).cells()
    assert cells["features"].fillna("-").tolist() == ["inverted", "inverted", "-", "-"]
    assert cells["theta0"].tolist() == ["zeros", "zeros", "default", "default"]
    assert set(cells["noise_sigma"]) == {"[0.5, 2]"}
    assert (str(cells["average"].dtype), str(cells["states"].dtype)) == ("boolean", "Int64")
    assert cells["alpha"].isna().tolist() == cells["epsilon"].notna().tolist() == [False, True] * 2


def test_an_unfinished_group_is_not_taken_for_a_diverged_one(tmp_path):
    results = submit(tmp_path, transfer={"noise": {"features": 0}})
    for path in results._stored.record.files("cells", results._stored.sweep.groups[1]):
        path.unlink()
    for table in (results.compare, results.transfer):
        with pytest.raises(gtdsweep.InputError, match="tdca-ist has no winner yet"):
            table()


def test_no_winner_is_blamed_for_not_beating_an_exact_zero(tmp_path):
    best = submit(tmp_path, envs="baird", learners="tdc", grid={"alpha": 0.001}).best()
    assert best[["zero_score", "note"]].to_numpy().tolist() == [[0, ""]]


def test_a_filter_on_a_parameter_holds_the_baseline_too(results):
    [row] = results.compare("tdc", learner="tdca-ist", alpha=0.003).to_dict("records")
    held = results.best(learner="tdc", alpha=0.003).iloc[0]
    assert results.best()["alpha"][0] != 0.003
    assert row["baseline_holdout"] == pytest.approx(errors(held, HELD_OUT).mean())


def test_a_filter_matches_a_value_that_arithmetic_has_left_a_little_off(tmp_path):
    results = submit(
        tmp_path, learners="td", steps=10, grid={"alpha": 0.01, "lambda": np.arange(0, 1.1, 0.1)}
    )
    assert results.cells(lambda_=0.3)["lambda"].tolist() == [0.1 * 3] * 3
    assert results.cells(lambda_=0.3001).empty


def test_a_transfer_with_no_held_out_seeds_says_so(tmp_path):
    keys = {"learners": "td", "grid": {"alpha": 0.001}, "transfer": {"noise": {"features": 0}}}
    assert "tuning seeds" in submit(tmp_path, holdout_seeds=0, **keys).transfer()["note"][0]
    assert "tuning seeds" not in submit(tmp_path, **keys).transfer()["note"][0]


def test_pickled_results_keep_their_own_grid_after_a_wider_submit(tmp_path):
    narrow = submit(tmp_path, learners="td", grid={"alpha": [0.001]})
    wide = submit(tmp_path, learners="td", grid={"alpha": [0.001, 0.01]})
    copies = pickle.loads(pickle.dumps([narrow, wide]))
    assert [sorted(each.configs()["alpha"]) for each in copies] == [[0.001], [0.001, 0.01]]


def test_the_winner_under_a_filter_is_replayed_on_the_held_out_seeds(results):
    first, second = (row for _, row in results.best(top=2, learner="tdc", alpha=0.003).iterrows())
    assert results.best()["alpha"][0] != 0.003
    assert first["holdout"] == pytest.approx(errors(first, HELD_OUT).mean())
    assert np.isnan(second["holdout"])
