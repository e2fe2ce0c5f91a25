"""What each batch learner's weights satisfy, and how it uses its samples."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy.optimize import minimize
from support.per_sample import awkward_samples, samples
from support.per_sample.batch import sums
from support.per_sample.steps import soft

from gtdsweep import InputError, Transitions, fit, make_problem
from gtdsweep.learners import LEARNERS, Update, diagnose, soft_threshold
from gtdsweep.learners.prepared import prepare

FEATURES, ETA = 12, 0.01
ARRAYS = awkward_samples(700, FEATURES)  # more than two blocks
DATA = Transitions(**ARRAYS)
A, B, C, _, _ = sums(samples(ARRAYS, 0.5), FEATURES, {"epsilon": 1e-3})
DEAD_END = "An ℓ1 path ended"


def sparse_fit(name, eta=ETA):
    theta = fit(name, DATA, eta=eta, lambda_=0.5)
    assert 0 < np.count_nonzero(theta) < FEATURES
    return theta


@pytest.mark.parametrize("name", ["lars-td", "l1-pbr", "l21-lstd", "l22-lstd", "dantzig-lstd", "omp-td"])
def test_with_no_penalty_it_is_lstd(name):
    np.testing.assert_allclose(fit(name, DATA, lambda_=0.5, theta0=np.ones(FEATURES)), np.linalg.solve(A, B))


def test_omp_brm_with_no_penalty_is_brm():
    np.testing.assert_allclose(fit("omp-brm", DATA), fit("brm", DATA))


def test_lars_td_is_the_fixed_point_of_the_mean_step_of_td_ist():
    theta = sparse_fit("lars-td")
    np.testing.assert_allclose(theta, soft(theta + B - A @ theta, ETA))


def test_l1_pbr_is_the_fixed_point_of_a_proximal_gradient_step():
    theta = sparse_fit("l1-pbr")
    np.testing.assert_allclose(theta, soft(theta + A.T @ np.linalg.solve(C, B - A @ theta), ETA))


@pytest.mark.parametrize(
    ("name", "penalties"),
    [
        ("l1-pbr", {"eta": 0.02}),
        ("l21-lstd", {"eta": 0.02, "ridge": 0.1}),
        ("l22-lstd", {"outer_ridge": 0.05, "ridge": 0.1}),
    ],
)
def test_a_nested_objective_that_is_minimised_directly_gives_the_same_weights(name, penalties):
    """The inner problem is a ridge regression on Bellman targets. θ = u − v makes the outer one smooth."""
    data, n = replace(DATA[:60], rho=np.ones(60), pi=None, mu=None), FEATURES
    eta, ridge, outer_ridge = (penalties.get(key, 0) for key in ("eta", "ridge", "outer_ridge"))
    regression = np.linalg.pinv(np.vstack([data.features, (60 * ridge) ** 0.5 * np.eye(n)]))[:, :60]

    def objective(parts):
        theta = parts[:n] - parts[n:]
        inner = regression @ (data.rewards + data.gamma * data.next_features @ theta)
        distance = np.mean((data.features @ (theta - inner)) ** 2)
        return (distance + outer_ridge * theta @ theta) / 2 + eta * parts.sum()

    parts = minimize(objective, np.zeros(2 * n), bounds=[(0, None)] * 2 * n, tol=1e-14).x
    theta = fit(name, data, epsilon=1e-12, **penalties)
    assert theta.any() and theta.all() == (eta == 0)
    np.testing.assert_allclose(theta, parts[:n] - parts[n:], atol=1e-4)


def test_before_its_first_step_it_reports_its_first_weights():
    assert (fit("lars-td", DATA[:0], theta0=np.ones(FEATURES)) == 1).all()


def test_omp_td_leaves_no_residual_on_its_features_and_a_small_one_elsewhere():
    theta = sparse_fit("omp-td")
    assert (np.abs(B - A @ theta) <= np.where(theta, 1e-14, ETA)).all()


@pytest.mark.parametrize(("name", "side"), [("lars-td", B), ("l1-pbr", A.T @ np.linalg.solve(C, B))])
def test_a_path_leaves_zero_at_the_largest_residual(name, side):
    assert not fit(name, DATA, eta=1.000001 * np.abs(side).max(), lambda_=0.5).any()
    assert np.flatnonzero(sparse_fit(name, 0.999999 * np.abs(side).max())) == [np.abs(side).argmax()]


def test_brm_tends_to_the_least_mstde_and_not_the_least_msbe():
    problem = make_problem("random-walk", behaviour_right=0.6)
    theta = fit("brm", problem.sample(50_000))
    assert np.abs(theta - problem.minimiser("mstde")).max() < 0.02
    assert np.abs(theta - problem.minimiser("msbe")).max() > 0.1


@pytest.mark.parametrize("name", ["l1-pbr", "brm"])
def test_neither_chunks_nor_checkpoints_change_a_bit_of_a_long_run(name):
    values = {p.name: 0.5 if p.name == "lambda" else p.example for p in LEARNERS[name].all_parameters}
    batch = prepare(LEARNERS[name], "numpy").start(
        {key: np.array([x]) for key, x in values.items()}, np.zeros(12)
    )
    for first, last in [(0, 100), (100, 256), (256, 700)]:
        batch.feed(DATA[first:last])
        batch.advance(0, 77)
        weights = batch.advance(77, last - first)
    assert np.array_equal(weights[0], fit(name, DATA, **values))


def test_lars_td_finishes_its_path_on_collision_where_paths_turn(capsys):
    for seed in range(10):
        data = make_problem("collision", instance=seed).sample(2000, seed)
        a, b, *_ = sums(
            samples({k: v for k, v in vars(data).items() if v is not None}, 0), 6, {"epsilon": 1e-3}
        )
        eta = 0.01 * np.abs(b).max()
        theta = fit("lars-td", data, eta=eta)
        np.testing.assert_allclose(theta, soft(theta + b - a @ theta, eta), atol=1e-9)
    assert capsys.readouterr().err == ""


def test_each_fit_that_meets_a_dead_end_says_so(capsys):
    """A = −1, so the path turns back at once. Later steps mend it, so no earlier chunk may be solved."""
    bad, good = (Transitions(np.ones((2**18, 1)), np.ones(2**18), np.full((2**18, 1), x), 1) for x in (2, -9))
    for _ in range(2):
        assert fit("lars-td", bad[:5]) == 0
        assert capsys.readouterr().err.count(DEAD_END) == 1
    assert fit("lars-td", Transitions.join([bad, good])) == pytest.approx(1 / 4.5)
    assert capsys.readouterr().err == ""


@pytest.mark.parametrize("name", ["lars-td", "l1-pbr", "dantzig-lstd", "omp-td", "atd"])
def test_a_trace_that_overflows_is_a_divergence(name):
    data = Transitions(np.ones((20, 2)), np.ones(20), np.ones((20, 2)), 0.9, rho=np.full(20, 1e30))
    found = diagnose(name, data, {"lambda": 1} | ({"alpha": 1e-300} if name == "atd" else {}))
    assert found.value == "theta"
    if name != "atd":  # the trace passes 1e308 at step 11
        assert found.norms["step"].tolist() == [1, 2, 4, 8, 16][: len(found.norms)]


def test_a_variant_cannot_pretend_to_change_how_it_learns():
    with pytest.raises(InputError, match="cannot be thresholded"):
        LEARNERS["brm"].variant("mine", prox=soft_threshold)
    plain = LEARNERS["brm"].variant("mine", rule=lambda s: Update(s.phi))
    np.testing.assert_allclose(fit(plain, DATA, engine="numpy"), DATA.features.sum(axis=0))


def test_the_example_in_the_docs_finds_sparser_weights_with_less_error_than_lstd(capsys):
    page = (Path(__file__).parents[3] / "docs/batch-learners.md").read_text(encoding="utf-8")
    exec(re.findall(r"```python\n(.*?)```", page, re.DOTALL)[0])
    lstd, *sparse = (np.array(line.split()[1:], float) for line in capsys.readouterr().out.splitlines())
    assert len(sparse) == 2 and (sparse < lstd / 2).all()
    assert all(n_weights > 0 for n_weights, _ in sparse)
