"""The leaderboard, against `best`, `compare` and SciPy."""

import csv

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support.commands import invoke, rows
from support.made_up import with_scores
from support.sweeps import assert_identical, submit

import gtdsweep

INF = np.inf
SWEEP = {
    "steps": 60,
    "seeds": 6,
    "noise": None,
    "envs": [{"name": "random-walk", "features": ["tabular", "inverted"]}, "boyan"],
    "learners": ["td", "tdc", "gtd2", {"name": "td", "label": "wild", "alpha": 1e30}],
    "grid": {"alpha": [0.03, 0.1, 0.3], "kappa": [0.25, 1]},
}
SEARCHED = {"select": {"across": "features", "scale": "start"}, "search": {"halving": True, "widen": True}}
WOBBLE = np.array([1, -1, 2, -2, 0]) / 100


@pytest.fixture(scope="module")
def sweeps(tmp_path_factory):
    store, flags = tmp_path_factory.mktemp("store"), {"engine": "numpy"}
    searched = SWEEP | SEARCHED | {"learners": SWEEP["learners"][:2], "steps": 20}
    return {
        "plain": submit(store, flags, **SWEEP),
        "searched": submit(store, flags, name="other", **searched),
    }


@pytest.mark.parametrize(
    ("sweep", "choices"),
    [
        ("plain", {}),
        ("plain", {"across": "all"}),
        ("plain", {"by": "auc", "alpha": [0.03, 0.1], "env": "boyan"}),
        ("searched", {}),
    ],
)
def test_every_row_agrees_with_best_and_compare(sweeps, sweep, choices):
    results = sweeps[sweep]
    board, best = results.leaderboard(holm=False, **choices), results.best(**choices)
    shared = [name for name in best if name in board]
    assert {"label", "alpha", "score", "holdout", "holdout_low", "at_edge"} < set(shared)
    assert_identical(board[shared], best[shared])
    for _, rivals in board.groupby("problem"):
        leader = rivals.loc[rivals["score"].idxmin()]
        assert rivals.index[rivals["standing"] == "leader"].tolist() == [leader.name]
        others = rivals.drop(index=leader.name)
        compared = others[["env", "features", "label"]].merge(
            results.compare(leader["label"], holm=False, **choices)
        )
        assert compared["verdict"].tolist() == others["standing"].tolist()
        assert set(compared["baseline_holdout"]) == {leader["holdout"]}
        assert compared["holdout"].tolist() == others["holdout"].fillna(INF).tolist()
        for name in ("difference", "difference_low", "difference_high", "p_value"):
            np.testing.assert_array_equal(compared[name], others[name])


def test_problems_are_named_by_what_sets_them_apart(sweeps):
    def names(sweep, **choices):
        return sweeps[sweep].leaderboard(label="td", **choices)["problem"].tolist()

    assert names("plain") == ["random-walk, features=tabular", "random-walk, features=inverted", "boyan"]
    assert names("plain", features="inverted") == ["random-walk, features=inverted"]
    assert names("plain", across="all") == ["random-walk + boyan, mean of 3"]
    assert names("searched") == ["random-walk, mean of 2", "boyan"]


def test_held_out_seeds_do_not_choose_the_leader(tmp_path):
    scores = {
        "lucky": (0.2, 0.1 + WOBBLE),
        "tuned": (0.1, 0.3 - WOBBLE),
        "close": (0.3, 0.301 + WOBBLE),
        "poor": (0.4, 0.5 + WOBBLE),
        "late": (0.5, [0.1] * 4 + [INF]),
        "lost": (INF, None),
    }
    board = with_scores(tmp_path, scores).leaderboard()
    assert board["standing"].tolist() == ["better", "leader", "within noise", "worse", "diverged", "diverged"]
    assert set(board["leader"]) == {"tuned"}
    assert board["problem_rank"].tolist() == [1, 2, 3, 4, 5.5, 5.5]
    alone = stats.ttest_rel(scores["poor"][1], scores["tuned"][1]).pvalue
    assert board["p_value"][3] == pytest.approx(3 * alone)  # the least of three


def test_a_leader_that_diverges_afterwards_says_so_and_there_may_be_none(tmp_path):
    first, second = {"a": (0.1, [INF] * 5), "b": (0.2, 1 + WOBBLE)}, dict.fromkeys("ab", (INF, None))
    board = with_scores(tmp_path, first, second).leaderboard(baseline="a")
    assert board["standing"].tolist() == ["diverged", "better", "diverged", "diverged"]
    assert board["leader"].fillna("").tolist() == ["a", "a", "", ""]
    assert board["mean_rank"].tolist() == [1.75, 1.25] * 2
    assert board["relative"].isna().all()


@pytest.mark.parametrize(
    ("p_values", "adjusted"),
    [([0.04, 0.01, 0.03], [0.06, 0.03, 0.06]), ([0.04, 0.01, 0.02], [0.04, 0.03, 0.04])],
)
def test_holm_steps_down_through_the_comparisons(tmp_path, p_values, adjusted):
    gaps = stats.t.isf(np.array(p_values) / 2, 4) * stats.sem(WOBBLE)
    scores = {f"rival {i}": (0.2, 1 + gap + WOBBLE) for i, gap in enumerate(gaps)}
    scores |= {"first": (0.1, [1] * 5), "lost": (INF, None)}
    results = with_scores(tmp_path, scores)
    assert results.leaderboard(holm=False)["standing"][:3].tolist() == ["worse"] * 3
    for table, column in ((results.leaderboard(), "standing"), (results.compare("first"), "verdict")):
        assert table["p_value"][:3].tolist() == pytest.approx(adjusted)
        assert table[column][:3].tolist() == ["worse" if p < 0.05 else "within noise" for p in adjusted]


def test_the_correction_counts_the_comparisons_on_every_problem(tmp_path):
    gap = stats.t.isf(0.03 / 2, 4) * stats.sem(WOBBLE)
    scores = {"first": (0.1, [1] * 5), "rival": (0.2, 1 + gap + WOBBLE)}
    results = with_scores(tmp_path, scores, scores)
    assert results.leaderboard()["p_value"].dropna().tolist() == pytest.approx([0.06] * 2)
    assert results.compare()["verdict"].tolist() == ["within noise"] * 2
    store = ["small", "--store", tmp_path]
    assert [row["verdict"] for row in rows("compare", *store)] == ["within noise"] * 2
    assert [row["verdict"] for row in rows("compare", *store, "--no-holm")] == ["worse"] * 2


def test_a_ratios_interval_ends_where_the_paired_test_rejects(tmp_path):
    ours, theirs = np.array([2.0, 2.9, 2.2, 3.5, 2.6]), np.array([1.0, 1.3, 0.9, 1.9, 1.1])
    scores = {"ours": (0.1, ours), "theirs": (0.2, theirs), "erratic": (0.3, [0.1] * 4 + [9])}
    results = with_scores(tmp_path, scores)
    board = results.leaderboard(baseline="theirs")
    assert board["relative"][0] == pytest.approx(13.2 / 6.2)
    assert board["relative_low"][0] < board["relative"][0] < board["relative_high"][0]
    for end in board.loc[0, ["relative_low", "relative_high"]]:
        assert stats.ttest_rel(ours, end * theirs).pvalue == pytest.approx(0.05)
    assert board.loc[1, ["relative", "relative_low", "relative_high"]].tolist() == [1, 1, 1]
    assert results.leaderboard(baseline="theirs", label="ours")["relative"].item() == board["relative"][0]
    assert results.leaderboard(baseline="erratic")["relative_low"].isna().tolist() == [True, True, False]


def test_a_users_option_may_have_one_of_its_names(tmp_path):
    def chain(problem=1, standing=0):
        arrays = {"transitions": [[[1]]], "target": [[1]], "features": [[1]], "start": [1]}
        return gtdsweep.FiniteMDP(rewards=[[problem + standing]], gamma=0.5, **arrays)

    keys = {"envs": {"name": chain, "problem": [1, 2]}, "learners": "td", "grid": {"alpha": 0.1}}
    board = submit(tmp_path, {"engine": "numpy"}, **SWEEP | keys).leaderboard()
    assert board[["setting_problem", "standing"]].to_numpy().tolist() == [[1, "leader"], [2, "leader"]]
    assert "chain, problem=2" in invoke("leaderboard", "small", "--store", tmp_path).stdout


def test_the_commands_print_and_write_what_python_returns(sweeps, tmp_path):
    results = sweeps["plain"]
    store = ["small", "--store", results.store]
    board = results.leaderboard(holm=True, baseline="tdc")
    printed = pd.DataFrame(rows("leaderboard", *store, "--holm", "--baseline", "tdc"))
    for name in ("env", "label", "standing", "holdout", "p_value", "relative"):
        assert_identical(printed[[name]], board[[name]])
    done = invoke("leaderboard", *store, "--output", tmp_path / "board.tex")
    assert (done.stdout, "wild (env=boyan): every configuration diverged" in done.stderr) == ("", True)
    assert (tmp_path / "board.tex").read_text() == invoke("leaderboard", *store, "--format", "latex").stdout
    done = invoke("leaderboard", *store, "--format", "csv", "--output", tmp_path / "board.tex", code=2)
    assert "must end in .csv" in done.stderr
    assert "Did you mean 'tdc'" in invoke("leaderboard", *store, "--baseline", "tdcc", code=2).stderr

    curves = results.curves(holdout=True, across="all", label="tdc")
    assert set(curves["alpha"]) == set(results.best(across="all", label="tdc")["alpha"])
    flags = ["--holdout", "--across", "all", "--where", "label=tdc"]
    invoke("curves", *store, *flags, "--output", tmp_path / "curves.parquet")
    assert_identical(pd.read_parquet(tmp_path / "curves.parquet"), curves)
    text = invoke("curves", *store, "--where", "env=boyan", "--format", "csv").stdout
    read = csv.DictReader(text.splitlines())
    assert [float(row["rmspbe"]) for row in read] == results.curves(env="boyan")["rmspbe"].tolist()
