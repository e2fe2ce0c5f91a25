"""Problems, their samples and their exact errors."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gtdsweep
from gtdsweep import FiniteMDP, Transitions, make_problem

ERRORS = [root + name for name in ("mspbe", "msve", "msbe", "neu", "mstde", "msre") for root in ("", "r")]
RANDOM_MDP = {"instance": 0, "off_policy": False, "gamma": 0.95}
DEFAULTS = {
    "random-mdp-small": RANDOM_MDP | {"states": 30, "actions": 4, "n_features": 10},
    "random-mdp-big": RANDOM_MDP | {"states": 400, "actions": 10, "n_features": 200},
    "random-walk": {
        "states": 5,
        "features": "tabular",
        "gamma": 0.95,
        "left_reward": 0,
        "target_right": 0.5,
        "behaviour_right": 0.5,
        "sampling": "trajectory",
    },
    "boyan": {"gamma": 1, "sampling": "trajectory"},
    "baird": {"gamma": 0.99},
    "cart-pole": {"features": "perfect", "off_policy": False, "action_variance": 0.001},
    "collision": {"instance": 0},
}
FACTS = """
    n_features feature_rank gamma gamma_lambda on_policy fixed_point a_singular td_stable td_min_eigenvalue
    trace_lambda_limit curvature_min curvature_max curvature_lower_bound curvature_upper_bound
    curvature_norm_bound curvature_bounds_hold approximation_bound approximation_bound_holds
    rmsve_at_msbe_minimiser msbe_minimiser_bound eta_threshold regularised_optimum regularised_nonzeros
"""
FACTS_OF_EACH_ERROR = ["{}_at_zero", "{}_at_fixed_point", "least_{}", "{}_at_regularised_optimum"]


@pytest.mark.parametrize("name", DEFAULTS)
def test_a_built_in_environment_keeps_its_options_and_their_defaults(name, rows):
    (listed,) = (row for row in rows("list", "envs") if row["name"] == name)
    defaults = {f"{option}={str(value).lower()}" for option, value in DEFAULTS[name].items()}
    assert defaults <= set(listed["options"].split(", "))


def test_a_problem_takes_options_noise_and_first_weights():
    problem = make_problem(
        "random-walk",
        features="dependent",
        gamma=0.8,
        noise_features=2,
        noise_sigma=[0.5, 2],
        noise_mode="fixed",
        normalize=True,
        theta0=[1, 2, 3],
    )
    assert problem.sample(1).gamma == 0.8
    assert_array_equal(problem.theta0, [1, 2, 3, 0, 0])
    features = problem.sample(200).features
    assert_allclose(np.linalg.norm(features, axis=1), 1)
    assert len(np.unique(features, axis=0)) == 5
    assert_array_equal(make_problem(env="baird").theta0, [1, 1, 1, 1, 1, 1, 10, 1])
    assert_array_equal(make_problem("baird", theta0="zeros").theta0, np.zeros(8))


def test_a_stream_is_the_sample_in_chunks():
    problem = make_problem("collision", noise_features=1)
    data = problem.sample(steps=5000, seed=3)
    chunks = list(problem.stream(5000, seed=3, second_sample=True))
    assert isinstance(data, Transitions)
    assert (len(data), data.gamma) == (5000, 0.9)
    of_a_step = ["features", "rewards", "truncated"]
    of_a_successor = ["next_features", "rho", "terminated"]
    for field in [*of_a_step, *of_a_successor, *(f"second_{name}" for name in of_a_successor)]:
        assert_array_equal(np.concatenate([getattr(each, field) for each in chunks]), getattr(data, field))
    assert next(iter(problem.stream(10, seed=3))).second_next_features is None
    assert not np.array_equal(problem.sample(5000).features, data.features)


def test_boyans_chain_has_its_known_solution():
    problem = make_problem("boyan")
    assert_allclose(problem.fixed_point(), [-24, -16, -8, 0], atol=1e-9)
    assert problem.error("rmsve", problem.fixed_point()) == pytest.approx(0, abs=1e-9)
    assert problem.divergence_limit == pytest.approx(24e6)
    assert problem.inspect()["trace_lambda_limit"] == 1


@pytest.mark.parametrize("metric", ERRORS)
def test_each_error_is_a_quadratic_that_is_least_at_its_minimiser(metric):
    problem = make_problem("collision", noise_features=1)
    theta = problem.minimiser(metric, lambda_=0.5)
    nearby = theta + 0.01 * np.random.default_rng(0).normal(size=(4, 7))
    errors = problem.error(metric, nearby, lambda_=0.5)
    assert errors.shape == (4,)
    assert (errors > problem.error(metric=metric, theta=theta, lambda_=0.5)).all()
    assert_allclose(problem.measure(metric, lambda_=0.5)(nearby), errors)


def test_inspect_gives_every_documented_fact():
    problem = make_problem("random-mdp-small")
    facts = problem.inspect(lambda_=0.5, eta=0.01)
    assert {*FACTS.split(), *(f.format(m) for f in FACTS_OF_EACH_ERROR for m in ERRORS)} <= facts.keys()
    assert_allclose(facts["fixed_point"], problem.fixed_point(lambda_=0.5))
    assert facts["gamma_lambda"] == pytest.approx(0.95 * 0.5 / (1 - 0.95 * 0.5))
    assert facts["rmsve_at_zero"] == pytest.approx(problem.error("rmsve", np.zeros(10)))
    assert facts["on_policy"]
    assert facts["td_stable"]
    assert not make_problem("baird").inspect()["td_stable"]
    threshold = problem.inspect()["eta_threshold"]
    assert problem.regularised_optimum(eta=0.99 * threshold).any()
    assert not problem.regularised_optimum(eta=1.01 * threshold).any()


def test_a_users_problem_is_the_same_in_each_of_its_forms(project):
    arrays = {
        "transitions": np.eye(3, k=1)[:, None].repeat(2, axis=1),
        "rewards": [[1, 3], [0, 4], [0, 0]],
        "target": [[0.5, 0.5]] * 3,
        "features": np.eye(3, 2),
        "start": [1, 0, 0],
        "gamma": 0.5,
        "behaviour": [[0.25, 0.75]] * 3,
        "terminal": [False, False, True],
        "theta0": [7, 8],
    }
    np.savez("mine.npz", **arrays)
    for form in (FiniteMDP(**arrays), lambda: FiniteMDP(**arrays), "./mine.npz", project / "mine.npz"):
        problem = make_problem(form)
        assert_allclose(problem.fixed_point(), [3, 2])
        assert_array_equal(problem.theta0, [7, 8])
        assert_allclose(np.unique(problem.sample(50).rho), [2 / 3, 2])
    for reference in ("./ring.py:ring", "ring:ring"):
        assert make_problem(reference, size=4, gamma=0.7).sample(1).gamma == 0.7
    with pytest.raises(gtdsweep.InputError):
        make_problem(FiniteMDP(**arrays | {"start": [1, 1, 0]}))
