"""What Tree Backup, ABTD, the true online methods, dual averaging and the adaptive rules are meant to do."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support.per_sample import awkward_samples

from gtdsweep import InputError, Transitions, fit, make_problem

ARRAYS = awkward_samples(60, 5)
DATA, START = Transitions(**ARRAYS), np.cos(np.arange(5))
ENGINES = pytest.mark.parametrize("engine", ["numpy", "numba"])


def path(name, data, **values):
    """The weights before the first step and after each."""
    return np.array([fit(name, data[:k], theta0=START, **values) for k in range(len(data) + 1)])


def td_errors(data, weights):
    return data.rewards - np.vecdot(data.features - data.gamma * data.next_features, weights)


@ENGINES
@pytest.mark.parametrize(
    ("name", "special", "other", "values"),
    [
        ("tb", {"decay": 0.2}, "td", {"decay": 0.2}),
        ("true-online-td", {"decay": 0.2}, "td", {"decay": 0.2}),
        ("true-online-gtd", {"kappa": 2, "decay": 0.2}, "tdc", {"kappa": 2, "decay": 0.2}),
        ("tidbd", {"meta": 0, "lambda_": 0.7}, "td", {"lambda_": 0.7}),
        ("abtd", {}, "td", {}),
        ("abtd", {"zeta": 0.35, "xi_zero": 1}, "tb", {"lambda_": 0.7}),
        ("abtd", {"zeta": 0.75, "xi_zero": 0.5, "xi_max": 0.9}, "tb", {"lambda_": 0.7}),
        ("abtd", {"zeta": 1, "xi_max": 100}, "vtrace", {"lambda_": 1}),
    ],
)
def test_a_special_case_is_another_learner(name, special, other, values, engine):
    common = {"alpha": 0.1, "theta0": START, "engine": engine}
    assert_allclose(fit(name, DATA, **common, **special), fit(other, DATA, **common, **values), rtol=1e-11)


def test_abtds_defaults_come_from_its_samples():
    steps = make_problem("collision").sample(200)
    larger = np.maximum(steps.pi, steps.mu)
    values = {"alpha": 0.05, "zeta": 0.8}
    spelled_out = fit("abtd", steps, xi_zero=1 / larger.max(), xi_max=1 / larger.min(), **values)
    assert np.array_equal(fit("abtd", steps, **values), spelled_out)


def online_lambda_return(data, theta, alpha, lambda_):
    """At each horizon, learn the episode afresh from its first weights, towards truncated λ-returns."""
    first = 0
    for horizon in range(len(data)):
        if horizon == first:
            start, values = theta, {}
        values[horizon] = theta @ data.next_features[horizon]
        returns, later = {}, values[horizon]
        for t in range(horizon, first - 1, -1):
            later = returns[t] = data.rewards[t] + data.gamma * ((1 - lambda_) * values[t] + lambda_ * later)
        theta = start
        for t in range(first, horizon + 1):
            theta = theta + alpha * (returns[t] - theta @ data.features[t]) * data.features[t]
        if data.terminated[horizon] or data.truncated[horizon]:
            first = horizon + 1
    return theta


@ENGINES
@pytest.mark.parametrize("lambda_", [0.6, 1])
def test_on_policy_true_online_td_is_the_online_lambda_return_algorithm(lambda_, engine):
    data = Transitions(**ARRAYS | dict.fromkeys(["rho", "pi", "mu"]))
    weights = fit("true-online-td", data, theta0=START, engine=engine, alpha=0.4, lambda_=lambda_)
    assert_allclose(weights, online_lambda_return(data, START, 0.4, lambda_), rtol=1e-11)
    assert np.abs(weights - fit("td", data, theta0=START, alpha=0.4, lambda_=lambda_)).max() > 0.01


def test_implicit_td_solves_its_equation_at_any_step_size():
    alpha, lambda_, trace = 50, 0.7, np.zeros(5)
    weights = path("implicit-td", DATA, alpha=alpha, lambda_=lambda_)
    for t, (change, delta) in enumerate(
        zip(np.diff(weights, axis=0), td_errors(DATA, weights[:-1]), strict=True)
    ):
        u = DATA.gamma * lambda_ * trace + DATA.features[t]
        assert_allclose(change, alpha * (delta - u @ change) * DATA.rho[t] * u, atol=1e-9)
        trace = DATA.rho[t] * u * (not (DATA.terminated[t] or DATA.truncated[t]))


@pytest.mark.parametrize("lambda_", [0, 0.9])
def test_a_step_of_autotidbd_never_reverses_its_own_td_error(lambda_):
    def reversals(name):
        weights = path(name, DATA, alpha=3, lambda_=lambda_, meta=0.5 * (name == "autotidbd"))
        return np.count_nonzero(td_errors(DATA, weights[:-1]) * td_errors(DATA, weights[1:]) < -1e-12)

    assert reversals("autotidbd") == 0 < reversals("tidbd")


def test_dual_averaging_tends_to_the_regularised_optimum_with_exact_zeros():
    problem = make_problem("random-walk", gamma=0.5, target_right=0.6, noise_features=4, noise_sigma=0.3)
    optimum, data = problem.regularised_optimum(eta=0.01), problem.sample(100_000)
    assert 0 < np.count_nonzero(optimum) < 5
    weights = fit("tdc-rda", data, alpha=1, kappa=0.05, eta=0.01)
    assert_allclose(weights, optimum, atol=0.02)
    assert np.array_equal(weights != 0, optimum != 0)
    assert_allclose(weights, fit("l1-pbr", data, eta=0.01), atol=0.02)


@ENGINES
def test_a_weight_that_dual_averaging_drops_is_exactly_zero_at_once(engine):
    start = np.random.default_rng(0).uniform(-1, 1, 5)
    for alpha in (0.3, 0.7, 1.1, 49):
        assert not fit("tdc-rda", DATA[:1], theta0=start, engine=engine, alpha=alpha, eta=100).any()


@pytest.mark.parametrize(
    "name", ["true-online-td", "true-online-gtd", "implicit-td", "tdc-rda", "tidbd", "autotidbd"]
)
def test_a_learner_that_sizes_its_own_steps_refuses_a_scheme(name):
    with pytest.raises(InputError, match=f"{name} takes no step-size scheme.*(own way|α inside).*such as td"):
        fit(name, DATA, alpha=0.1, optimizer="adam")
