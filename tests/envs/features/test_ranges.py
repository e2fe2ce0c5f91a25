"""`low` and `high`, and a log's wild readings."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from support.predictions import swept

from gtdsweep import InputError, load, make_problem, submit

RANDOM = np.random.default_rng(0)
UNIT = np.append([0, 1], RANDOM.random(1998))


def log_of(x, y=None):
    """Each row is an episode, which pays its x if that is from 0 to 1."""
    columns = {"obs_x": x, "obs_y": np.resize([0.0, 4.0, 1.0], len(x)) if y is None else y}
    nexts = {f"next_{name}": column for name, column in columns.items()}
    return pd.DataFrame(columns | nexts | {"reward": np.clip(x, 0, 1), "terminated": True})


def ends(log, **options):
    return make_problem(log, gamma=0.9, **options).feature_map.space.ends.T.tolist()


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, [[0, 1], [0, 4]]),
        ({"low": -1, "high": 5.5}, [[-1, 5.5], [-1, 5.5]]),
        ({"low": [-1, -2], "high": np.array([2, 3])}, [[-1, 2], [-2, 3]]),
        ({"low": {"Obs_Y": 1}, "high": {"obs_x": 0.5}}, [[0, 0.5], [1, 4]]),
    ],
)
def test_cosines_are_laid_over_the_ranges_that_are_given(options, expected):
    problem = make_problem(log_of(UNIT[:50]), gamma=0.9, features="fourier", order=1, **options)
    (left, right), (bottom, top) = expected
    corners = problem.features([[left, bottom], [right, bottom], [(left + right) / 2, top + 9]])
    np.testing.assert_allclose(corners, [[1, 1, 1, 1], [1, 1, -1, -1], [1, -1, 0, 0]], atol=1e-12)


def test_raw_and_one_hot_features_take_a_number_beyond_its_range_as_at_the_end():
    log = log_of(np.resize([0, 1, 2], 50))
    raw = make_problem(log, gamma=0.9, high={"obs_x": 1})
    assert raw.features([[7, 7], [-7, 0]]).tolist() == [[1, 7, 1], [-7, 0, 1]]
    table = make_problem(log, gamma=0.9, features="one-hot", low=[-1, 0], high=[3, 1])
    assert (table.n_features, table.features([[-1, 0], [3, 4]]).indices.tolist()) == (10, [0, 9])


def test_a_simulator_takes_ranges_and_a_frame():
    options = {"id": "MountainCar-v0", "gamma": 0.5, "test_states": 1, "rollouts": 1, "order": 1}
    problem = make_problem("gymnasium", features="fourier", low={"obs_0": -0.4}, **options)
    frame = pd.DataFrame({"obs_1": [-0.07], "obs_0": [0.1]})
    np.testing.assert_allclose(problem.features(frame), [[1, 1, 0, 0]], atol=1e-6)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"low": 1, "high": 1}, "range of obs_x would be from 1 to 1"),
        ({"low": {"obs_y": 5}}, "range of obs_y would be from 5 to 4"),
        ({"low": [0, 0, 0]}, "lists 3 numbers, but an observation has 2.*list of lists"),
        ({"high": {"obs_z": 1}}, "'obs_z', which is no column"),
        ({"high": "wide"}, "high must be a number"),
        ({"high": [1, np.nan]}, "Each number of high"),
        ({"high": 2.5, "features": "one-hot"}, "whole numbers"),
        ({"high": 2, "features": lambda batch: batch}, "high has no effect"),
    ],
)
def test_ranges_that_cannot_work_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        make_problem(log_of(np.resize([0, 1], 50)), gamma=0.9, **{"features": "tiles"} | options)


def test_in_a_sweep_a_list_is_one_value_and_a_list_of_lists_is_an_axis(tmp_path):
    log_of(UNIT[:50]).to_csv(tmp_path / "log.csv", index=False)
    (file := tmp_path / "sweep.yaml").write_text(
        "{name: ranges, steps: 20, seeds: 1, holdout_seeds: 0, learners: td, grid: {alpha: [0.01, 0.02]},"
        "envs: [{name: ./log.csv, gamma: 0.9, features: tiles, low: [-1, 0], high: [[1, 4], {obs_x: 2}]}]}"
    )
    submit(file, tmp_path / "store", executor="inline", engine="numpy", track="none")
    results = load("ranges", tmp_path / "store")
    assert results.best()[["low", "high"]].to_numpy().tolist() == [
        ["[-1, 0]", "[1, 4]"],
        ["[-1, 0]", '{"obs_x": 2}'],
    ]
    assert results.value_function(high={"obs_x": 2}).features.space.ends.tolist() == [[-1, 0], [2, 4]]


@pytest.mark.parametrize(
    ("features", "wild"),
    [("tiles", [5]), ("fourier", [-1e6, 1e3]), ("tiles", [-9999] * 30)],
)
def test_wild_readings_do_not_stretch_a_logs_range(features, wild, capsys):
    assert ends(log_of(np.append(UNIT, wild)), features=features) == [[0, 1], [0, 4]]
    assert "obs_x has wild readings" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("features", "readings"),
    [
        ("tiles", np.append(UNIT, [8] * 20)),
        ("tiles", np.append(np.zeros(2000), 1)),
        ("tiles", RANDOM.exponential(size=2000)),
    ],
)
def test_rare_but_real_readings_stay_in_range(features, readings):
    assert ends(log_of(readings), features=features)[0] == [readings.min(), readings.max()]


def test_raw_features_keep_a_wild_reading_and_name_the_remedy(capsys):
    assert make_problem(log_of(np.append(UNIT, 2e6)), gamma=0.9).features([[2e6, 0]]).tolist() == [
        [2e6, 0, 1]
    ]
    assert "clip them with `high`, as at 1." in capsys.readouterr().err


def test_a_wild_whole_number_gets_one_feature_of_its_own():
    problem = make_problem(
        log_of(np.append(np.resize(range(5), 200), 10**9), 0), gamma=0.9, features="one-hot"
    )
    assert (problem.n_features, problem.features([[4, 0], [10**9, 0]]).indices.tolist()) == (6, [4, 5])


@pytest.mark.parametrize("features", ["raw", "one-hot"])
def test_rare_large_counts_have_their_true_values(tmp_path, features):
    counts = np.append(np.resize(range(4), 400), [400, 900])
    env = {"name": log_of(counts, 0).assign(reward=2 * counts), "gamma": 0.9, "features": features}
    value = swept(tmp_path, env, {"name": "lstd", "epsilon": 1e-9}).value_function()
    np.testing.assert_allclose(value([[1, 0], [400, 0], [900, 0]]), [2, 800, 1800], rtol=1e-5)


@pytest.mark.parametrize(("options", "alpha"), [({"features": "tiles"}, 0.02), ({"high": {"obs_x": 1}}, 0.1)])
def test_one_wild_reading_barely_moves_the_score(tmp_path, options, alpha):
    clean = log_of(UNIT).assign(reward=UNIT + RANDOM.normal(0, 0.1, 2000))
    wild = clean.assign(obs_x=np.where(clean.index == 7, 1e6, UNIT))
    envs = [{"name": log, "gamma": 0.9, **options} for log in (clean, wild)]
    sweep = {"name": "wild", "steps": 3000, "seeds": 2, "holdout_seeds": 0, "envs": envs, "learners": "td"}
    best = submit(sweep | {"grid": {"alpha": alpha}}, tmp_path, executor="inline", track="none").best()
    assert "low" not in best
    assert best["score"][1] == pytest.approx(best["score"][0], rel=0.1)


def test_features_read_a_frame_by_its_columns_names():
    problem = make_problem(log_of(UNIT[:50]), gamma=0.9)
    frame = pd.DataFrame({"note": [object()], "obs_y": [3], "obs_x": [0.5]})
    arrow = pa.table(frame.drop(columns="note"))
    for table in (
        frame,
        arrow,
        *arrow.to_batches(),
        arrow.to_pydict(),
        arrow.to_pylist(),
        pd.DataFrame([[0.5, 3]]),
    ):
        assert problem.features(table).tolist() == [[0.5, 3, 1]]
    with pytest.raises(InputError, match="obs_x"):
        problem.features(frame.drop(columns="obs_x"))
    with pytest.raises(InputError, match="obs_x"):
        problem.features(pd.DataFrame({"obs_x": [1, None], "obs_y": [1, None]}))
