"""A log's split, its seeds, and its errors, against loops over its rows and against known truth."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from support.sweeps import SMALL, resolved, submit

from gtdsweep import InputError, Transitions, fit, make_problem


def numbered(lengths, ends="terminated", gamma=0.9, seed=0, rho=(0.5, 1.5)):
    """Row i has the feature i alone, so weights and errors show which rows were used."""
    count, random = sum(lengths), np.random.default_rng(seed)
    marks = {ends: np.isin(np.arange(count), np.cumsum(lengths) - 1)}
    rewards, ratios = random.uniform(1, 2, count), random.uniform(*rho, count)
    return Transitions(np.eye(count), rewards, np.eye(count, k=1), gamma, ratios, **marks)


def scoring_rows(problem):
    probes = 1e3 * np.eye(problem.n_features)
    return np.flatnonzero(problem.error("msre", probes) > problem.error("msre", 0 * probes) + 1)


def test_episodes_are_split_once_and_a_seed_orders_those_to_learn_from():
    lengths = [1, 2, 3, 4, 5] * 6
    problem, episode = make_problem(numbered(lengths)), np.repeat(range(30), lengths)
    runs = [problem.sample(9000, seed).features.argmax(axis=1) for seed in (0, 1, 2**31)]
    parts = [np.unique(runs[0]), scoring_rows(problem), scoring_rows(problem.held_out)]
    assert [len(set(episode[rows])) for rows in parts] == [18, 6, 6]
    assert sorted(np.concatenate(parts)) == list(range(90))
    size = len(parts[0])
    passes = np.concatenate([run[: 9000 // size * size].reshape(-1, size) for run in runs])
    assert (np.sort(passes) == parts[0]).all()
    assert len(np.unique(passes, axis=0)) == len(passes)
    assert (np.diff(passes)[np.diff(episode[passes]) == 0] == 1).all()


def test_the_unsplit_problem_walks_every_row():
    problem, exact = make_problem(numbered([1, 2, 3, 4, 5] * 6)), make_problem("boyan")
    assert sorted(problem.unsplit.sample(90).features.argmax(axis=1)) == list(range(90))
    assert exact.unsplit is exact


def returns_of(data, rows):
    """Return R = ρ(r + γR′) for those of the rows whose episode is not truncated too soon."""
    found = {}
    for row in rows:
        total, weight, steps = 0, 1, 0
        while row + steps in rows:
            at, steps = row + steps, steps + 1
            total, weight = (
                total + weight * data.rho[at] * data.rewards[at],
                weight * data.rho[at] * data.gamma,
            )
            if data.terminated[at] or data.truncated[at]:
                break
        if data.terminated[at] or data.gamma**steps <= 0.01:
            found[row] = total
    return found


@pytest.mark.parametrize("is_sparse", [False, True])
@pytest.mark.parametrize("ends", ["terminated", "truncated"])
def test_the_errors_are_those_of_the_scoring_rows(ends, is_sparse):
    data = numbered([10] * 20, ends, gamma=0.5)
    rows = scoring_rows(make_problem(numbered([10] * 20)))
    log = (
        replace(
            data, features=sparse.csr_array(data.features), next_features=sparse.csr_array(data.next_features)
        )
        if is_sparse
        else data
    )
    problem, theta = make_problem(log), np.random.default_rng(1).normal(size=200)
    returns = returns_of(data, rows)
    assert len(returns) == (40 if ends == "terminated" else 16)
    assert problem.error("msre", theta) == pytest.approx(
        np.mean([(theta[i] - each) ** 2 for i, each in returns.items()])
    )
    # With a feature for each row, the projection changes nothing.
    errors = data.rho * (data.rewards + (data.gamma * data.next_features - data.features) @ theta)
    assert problem.error("rmspbe", theta) == pytest.approx(np.sqrt(np.mean(errors[rows] ** 2)))


def test_a_log_with_few_episodes_is_cut_into_twenty_stretches():
    problem = make_problem(numbered([300], "truncated", gamma=0.1))
    data = problem.sample(180)
    assert np.flatnonzero(data.truncated).tolist() == list(range(14, 180, 15))
    assert len(scoring_rows(problem)) in (4 * 13, 4 * 14)  # 0.1² is 0.01 but for rounding


def test_a_problem_that_is_already_made_keeps_its_default_metric():
    problem = make_problem(numbered([2] * 20))
    assert resolved(SMALL | {"envs": [problem], "noise": {}}).metrics == ("rmsre",)


def test_its_warnings(capsys):
    def warnings(log):
        make_problem(log).inspect()
        return capsys.readouterr().err

    plain = warnings(numbered([5] * 40))
    assert "cover the order of episodes and not the sample of data" in plain
    assert plain.count("Warning") == 1
    assert "leaves out 60% of the scoring rows" in warnings(numbered([10] * 20, "truncated", gamma=0.5))
    rare = replace(numbered([5] * 200), rho=np.random.default_rng(0).choice([0, 20], 1000, p=[0.95, 0.05]))
    assert "A few importance weights carry rmsre" in warnings(rare)


@pytest.mark.parametrize(
    ("log", "metric", "message"),
    [
        (numbered([5] * 20, "truncated"), "rmsre", "No scoring row has a known return"),
        (numbered([5] * 20, rho=(0, 0)), "rmsre", "all 0, or too large"),
        (numbered([5] * 20), "rmsve", "no model from which to compute rmsve"),
    ],
)
def test_an_error_that_the_rows_cannot_give_is_refused(log, metric, message):
    with pytest.raises(InputError, match=message):
        make_problem(log).error(metric, np.zeros(100))
    assert make_problem(log).inspect()["rows"] == 100


def test_what_follows_an_ending_never_reaches_a_feature_map():
    places = np.tile([[1.0], [2.0]], (20, 1))
    log = Transitions(places, np.ones(40), places + 1, 0.5, terminated=places[:, 0] == 2)
    problem = make_problem(log, features="one-hot")
    np.testing.assert_allclose(fit("td", problem.sample(4), alpha=1), [1.5, 1])
    assert problem.error("mspbe", [1.5, 1]) == pytest.approx(0, abs=1e-12)


@pytest.mark.parametrize("env", ["random-mdp-small", "collision"])
def test_the_winner_on_a_log_is_nearly_the_best_in_truth(tmp_path, env):
    truth, alphas = make_problem(env), [2.0**power for power in range(-12, -2)]
    log = truth.sample(100_000, seed=7)
    sweep = {"envs": [log], "noise": {}, "learners": ["td"], "grid": {"alpha": alphas}, "steps": 3000}
    results, problem = submit(tmp_path, **sweep, seeds=5), make_problem(log)
    samples = [problem.sample(3000, seed) for seed in range(5)]
    true = pd.Series(
        {a: np.mean([truth.error("rmsve", fit("td", data, alpha=a)) for data in samples]) for a in alphas}
    )
    best = results.best().iloc[0]
    assert true[best["alpha"]] < 1.1 * true.min() < true.max() / 1.1
    for column, scored, first in (("score", problem, 0), ("holdout", problem.held_out, 2**31)):
        weights = [fit("td", problem.sample(3000, first + seed), alpha=best["alpha"]) for seed in range(5)]
        assert best[column] == pytest.approx(scored.error("rmsre", weights).mean(), rel=1e-9)
