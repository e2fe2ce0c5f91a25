"""The theory that `inspect` reports, over seeded random MDPs."""

import numpy as np
import pytest
from support.mdps import dense, random_arrays

from gtdsweep.envs import FiniteMDP, make_problem
from gtdsweep.envs.exact.truth import METRICS


def draw(seed, off_policy):
    random = np.random.default_rng([seed, 1])
    states = random.integers(5, 12)
    shape = {"states": states, "width": random.integers(1, states - 1), "episodic": seed % 2 == 0}
    mdp = FiniteMDP(**random_arrays(seed, gamma=random.uniform(0.1, 0.99), off_policy=off_policy, **shape))
    sigma = random.uniform(0.2, 2, seed % 3)
    problem = make_problem(mdp, noise_features=len(sigma), noise_sigma=sigma)
    lambda_ = random.choice([0, random.random(), 1])
    return problem, lambda_, dense(mdp, lambda_, sigma), dense(mdp, 0, sigma)


def two_states(features, visits, gamma=0.9):
    """The target always goes to the second state, and the behaviour goes to each in the given shares."""
    return make_problem(
        FiniteMDP(
            transitions=[np.eye(2)] * 2,
            rewards=[[0, 1], [0, 1]],
            target=[[0, 1]] * 2,
            behaviour=[visits] * 2,
            features=np.transpose([features]),
            start=visits,
            gamma=gamma,
        )
    )


@pytest.mark.parametrize("seed", range(30))
def test_on_policy_bounds_hold(seed):
    problem, lambda_, exact, scored = draw(seed, off_policy=False)
    facts, gamma = problem.inspect(lambda_), problem.gamma
    contraction = gamma * (1 - lambda_) / (1 - gamma * lambda_)
    hessian, covariance = (
        np.linalg.eigvalsh(exact.A.T @ np.linalg.solve(exact.C, exact.A)),
        np.linalg.eigvalsh(exact.C),
    )
    least = scored.errors(np.linalg.solve(exact.C, exact.Phi.T * exact.d @ exact.v))["msve"] ** 0.5
    expected = {
        "gamma_lambda": contraction,
        "curvature_min": hessian[0],
        "curvature_max": hessian[-1],
        "curvature_lower_bound": (1 - contraction) ** 2 * covariance[0],
        "curvature_upper_bound": (1 + contraction) ** 2 * covariance[-1],
        "least_rmsve": least,
        "approximation_bound": least / (1 - contraction**2) ** 0.5,
        "msbe_minimiser_bound": least * (1 + gamma) / (1 - gamma),
    }
    assert {name: facts[name] for name in expected} == pytest.approx(expected, rel=1e-7)
    for chain in (
        [
            "curvature_lower_bound",
            "curvature_min",
            "curvature_max",
            "curvature_upper_bound",
            "curvature_norm_bound",
        ],
        ["least_rmsve", "rmsve_at_fixed_point", "approximation_bound"],
        ["least_rmsve", "rmsve_at_msbe_minimiser", "msbe_minimiser_bound"],
    ):
        assert np.diff(np.log([facts[name] for name in chain])).min() >= -1e-9, chain
    assert facts["on_policy"] and facts["td_stable"]
    assert facts["curvature_bounds_hold"] and facts["approximation_bound_holds"]


@pytest.mark.parametrize("seed", range(20))
def test_what_holds_off_policy_too(seed):
    problem, lambda_, exact, scored = draw(seed, off_policy=True)
    facts, random = problem.inspect(lambda_), np.random.default_rng(seed)
    theta = random.normal(size=problem.n_features)
    backup = scored.r + problem.gamma * scored.P @ scored.Phi @ theta
    lost = backup - scored.Phi @ np.linalg.solve(scored.C, scored.Phi.T * scored.d @ backup)
    assert problem.error("msbe", theta) == pytest.approx(problem.error("mspbe", theta) + scored.d @ lost**2)

    threshold = facts["eta_threshold"]
    assert threshold == pytest.approx(np.abs(exact.A.T @ np.linalg.solve(exact.C, exact.b)).max())
    assert not problem.regularised_optimum(threshold, lambda_).any()
    assert problem.regularised_optimum(0.999 * threshold, lambda_).any()

    assert facts["td_min_eigenvalue"] == pytest.approx(np.linalg.eigvals(exact.A).real.min())
    assert not facts["on_policy"]
    for metric in METRICS[1::2]:
        assert facts[f"{metric}_at_zero"] == pytest.approx(scored.errors(0 * theta)[metric])
        assert facts[f"{metric}_at_fixed_point"] == pytest.approx(
            scored.errors(facts["fixed_point"])[metric], abs=1e-12
        )
        best = problem.minimiser(metric)
        ahead, behind, least = (scored.errors(best + sign * theta)[metric] for sign in (1, -1, 0))
        assert ahead == pytest.approx(behind) and facts[f"least_{metric}"] == pytest.approx(least, abs=1e-12)


def test_off_policy_the_curvature_can_vanish():
    problem = two_states([1, 2], [1 / 3, 2 / 3])
    facts = problem.inspect(eta=0.1)
    assert facts["curvature_max"] == 0 and facts["curvature_lower_bound"] == pytest.approx(0.01 * 3)
    assert facts["a_singular"] and not facts["td_stable"] and not facts["curvature_bounds_hold"]
    # A = 0, so A⁺b is 0, not b over a rounding error, and no θ changes MSPBE = b²/C.
    assert (
        facts["fixed_point"] == 0
        and facts["regularised_optimum"] == 0
        and problem.regularised_optimum(0) == 0
    )
    assert facts["least_mspbe"] == problem.error("mspbe", [1e9]) == pytest.approx((5 / 3) ** 2 / 3)


def test_near_there_the_fixed_point_breaks_the_approximation_bound():
    facts = two_states([1, 2], [0.33, 0.67]).inspect()
    assert facts["rmsve_at_fixed_point"] > 10 * facts["approximation_bound"]
    assert not facts["approximation_bound_holds"]


def test_off_policy_the_curvature_can_pass_its_upper_bound():
    facts = two_states([1, 10], [0.99, 0.01]).inspect()
    a, c = 0.99 * (1 - 9) + 0.01 * 10 * (10 - 9), 0.99 + 0.01 * 100
    assert facts["curvature_max"] == pytest.approx(a**2 / c)
    assert facts["curvature_upper_bound"] == pytest.approx(1.9**2 * c)
    assert facts["curvature_max"] > facts["curvature_upper_bound"] and not facts["curvature_bounds_hold"]


def test_expected_td_is_unstable_on_baird_until_lambda_is_1():
    problem = make_problem("baird")
    facts = problem.inspect()
    assert not facts["td_stable"] and facts["td_min_eigenvalue"] < 0
    assert (facts["n_features"], facts["feature_rank"]) == (8, 7)
    assert problem.inspect(lambda_=1)["td_stable"]


def test_undiscounted_bounds_are_infinite_but_not_nan():
    problem = make_problem("boyan")
    assert problem.inspect()["approximation_bound"] == np.inf
    assert problem.inspect(lambda_=1)["gamma_lambda"] == 0
    for lambda_ in (0, 1):
        assert not any(np.isnan(value).any() for value in problem.inspect(lambda_, eta=0.1).values())
