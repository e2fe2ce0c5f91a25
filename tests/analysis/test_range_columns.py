"""A feature map's `low` and `high`, beside the measures and users' names that were there first."""

import pandas as pd
import pytest
from support.commands import invoke
from support.logs import frame_of
from support.mdps import random_arrays
from support.sweeps import SMALL, resolved, submit

import gtdsweep
from gtdsweep import InputError
from gtdsweep.analysis.filters import Filter
from gtdsweep.learners import Learner, Parameter, Update

PLAIN = {"noise": None, "learners": "td", "grid": {"alpha": [0.01, 0.1]}}


@pytest.fixture(scope="module")
def entry():
    log = frame_of(gtdsweep.make_problem("random-walk", features="dependent").sample(3000))
    return {"name": log, "gamma": 0.95, "features": "fourier", "order": 1}


@pytest.fixture(scope="module")
def results(entry, tmp_path_factory):
    envs = [entry | {"low": -1, "high": high} for high in (2, [1, 1, 3])]
    store = tmp_path_factory.mktemp("ranges")
    return submit(store, {"engine": "numpy"}, **PLAIN, envs=envs, select={"tune": "high"})


def test_sensitivity_keeps_its_columns(results):
    configs, rows = results.configs(), results.sensitivity().set_index("parameter")
    near = configs[configs["score"] <= 1.1 * configs["score"].min()]
    assert rows.loc["alpha", ["low", "high"]].tolist() == [near["alpha"].min(), near["alpha"].max()]
    assert rows.loc["high", "choices"] == ", ".join(near["high"].unique())
    assert rows["setting_low"].tolist() == configs["low"][:2].tolist() == [-1, -1]
    assert "setting_low=-1" in invoke("sensitivity", "small", "--store", results.store).stdout


def test_a_vector_is_found_as_the_tables_write_it(results):
    assert results.best(high="[1, 1, 3]")["high"].tolist() == ["[1, 1, 3]"]
    assert Filter({"high": [1.0, 1, 3]}, ["high"]).accepts("high", "[1, 1, 3]")  # as MLflow holds it
    assert results.best(high="[1, 1]").empty


def test_a_figures_numbers_keep_their_interval(results):
    best, bars = results.best(), results.plot_data("bars")
    assert bars[["low", "high"]].to_numpy() == pytest.approx(best[["holdout_low", "holdout_high"]].to_numpy())
    line = results.plot_data("sensitivity", x="high").set_index("setting_high")
    assert line["mean"].to_dict() == pytest.approx(results.configs().groupby("high")["score"].min().to_dict())
    assert (line["high"] > line["mean"]).all()


def test_numbers_and_vectors_share_a_column_of_a_figures_file(results, tmp_path):
    files = "--data", tmp_path / "numbers.parquet", "--output", tmp_path / "figure.png"
    invoke("plot", "small", "waterfall", "--store", results.store, *files)
    drawn = pd.read_parquet(files[1]).set_index(["high", "alpha"])["mean"]
    assert drawn.to_dict() == pytest.approx(results.configs().set_index(["high", "alpha"])["score"].to_dict())


def test_an_everyday_word_may_name_an_argument_and_every_measure_keeps_its_own(tmp_path):
    def mine(low=3, problem=4):
        return gtdsweep.FiniteMDP(**random_arrays(0))

    results = submit(tmp_path, **PLAIN, envs=mine)
    best, ranges, board = results.best(problem=4), results.sensitivity(low=3), results.leaderboard()
    assert best[["low", "problem"]].to_numpy().tolist() == [[3, 4]]
    assert ranges["setting_low"][0] == results.plot_data("bars")["setting_low"][0] == 3
    assert ranges["low"][0] in PLAIN["grid"]["alpha"]
    assert (board["setting_problem"][0], board["problem"][0]) == (4, best["env"][0])


def ranked(name):
    return Learner("own", lambda s: Update(s.delta * s.e), parameters=[Parameter(name, default=5.0)])


@pytest.mark.parametrize("name", ["rank", "problems", "p_value", "rmspbe_final"])
def test_a_parameter_cannot_take_a_columns_name(name):
    with pytest.raises(InputError, match=f"'{name}' of own collides.*my_{name}"):
        resolved(SMALL | PLAIN | {"learners": ranked(name)})


def test_a_sweep_that_was_stored_with_such_a_name_opens_whole(tmp_path, monkeypatch):
    with monkeypatch.context() as earlier:
        earlier.setattr("gtdsweep.sweep.parse.names._RESERVED", set())
        submit(tmp_path, {"engine": "numpy"}, **PLAIN | {"learners": ranked("rank")})
    results = gtdsweep.load("small", tmp_path)
    assert results.best(top=2, rank=5)[["rank", "setting_rank"]].to_numpy().tolist() == [[1, 5], [2, 5]]
    assert set(results.cells()["rank"]) == set(results.curves()["rank"]) == {5}


def test_where_filters_on_names_that_are_also_arguments(tmp_path):
    grid = {"alpha": 0.01, "holm": [1, 2], "where": [3, 4]}
    own = Learner("own", lambda s: Update(s.delta * s.e), parameters=[Parameter("holm"), Parameter("where")])
    results = submit(tmp_path, {"engine": "numpy"}, **PLAIN | {"learners": [own, "td"], "grid": grid})
    where = {"holm": 2, "where": 4}
    for table in (results.cells, results.configs, results.best, results.curves, results.leaderboard):
        assert set(map(tuple, table(where=where, label="own")[[*where]].to_numpy())) == {(2, 4)}
    for twice in ({"where": {"lambda": 0}, "lambda_": 0.5}, {"where": {"lambda": 0, "lambda_": 0.5}}):
        with pytest.raises(InputError, match="lambda is filtered twice"):
            results.cells(**twice)
    row = results.best(label="td").iloc[0]  # its nulls are NaN
    for null in (row["holm"], pd.NA):
        assert results.best(where={"holm": null})["score"].tolist() == [row["score"]]
    with pytest.raises(InputError, match="maps columns to values"):
        results.cells(where="holm=2")


def test_a_rule_may_have_the_name_of_an_option_that_is_not_set(entry):
    parameters = [Parameter("low", default=-1.0, low=-9), Parameter("ends", default=1.0)]
    own = Learner("own", lambda s: Update(s.low * s.ends * s.delta * s.e), parameters=parameters)
    sweep = SMALL | PLAIN | {"envs": entry, "learners": own}
    assert resolved(sweep).groups[0].axes["low"] == (-1,)
    with pytest.raises(InputError, match=r"option 'low' .* collides with the parameter 'low'"):
        resolved(sweep | {"envs": entry | {"low": 0}})
