"""The matrix learners against the learners and batch problems that they are known to equal."""

from dataclasses import replace

import numpy as np
import pytest
from support.per_sample import awkward_samples, samples

from gtdsweep import InputError, Transitions, fit

ARRAYS = awkward_samples(80, 4)
DATA = Transitions(**ARRAYS)
EPISODES = replace(DATA, truncated=None, next_features=np.roll(DATA.features, -1, axis=0))
EPISODES = EPISODES[: np.flatnonzero(DATA.terminated)[-1] + 1]
THETA0 = np.array([1, -2, 0.5, 0])
STEP = {"alpha": 0.1, "lambda_": 0.7, "decay": 0.2, "theta0": THETA0}


def test_atd_of_rank_0_is_td():
    np.testing.assert_allclose(fit("atd", DATA, max_rank=0, **STEP), fit("td", DATA, engine="numpy", **STEP))


def test_a_rank_above_the_features_means_all_of_them_and_must_be_whole():
    assert np.array_equal(fit("atd", DATA, max_rank=1e9, **STEP), fit("atd", DATA, max_rank=4, **STEP))
    with pytest.raises(InputError, match=r"rank must be a whole number of at least 0, not 2\.5"):
        fit("atd", DATA, max_rank=2.5, **STEP)


def test_atd_at_full_rank_keeps_its_distance_from_the_equations_of_lstd():
    def residual(data):
        e, d = data.rho[:, None] * data.features, data.features - data.gamma * data.next_features
        return e.T @ (d @ fit("atd", data, alpha=1e-300, cutoff=0, theta0=THETA0) - data.rewards)

    np.testing.assert_allclose(residual(DATA[:20]), residual(DATA), atol=1e-10)


def test_atd_with_no_cutoff_inverts_no_rounding_error():
    """B = k·eeᵀ has one singular value, so θᵀφ is the mean reward."""
    data = Transitions(np.tile([0.1, 0.7, 0.3], (9, 1)), np.arange(9), np.zeros((9, 3)), 0.9)
    np.testing.assert_allclose(fit("atd", data, alpha=1e-300, cutoff=0), 4 * data.features[0] / 0.59)


def test_fpkf_without_a_trace_is_td_scaled_by_the_inverse_covariance():
    before, phi = fit("fpkf", DATA[:29], alpha=0.1), DATA.features[:30]
    delta = DATA.rewards[29] + before @ (0.9 * DATA.next_features[29] - phi[29])
    step = 0.1 * np.linalg.solve((1e-3 * np.eye(4) + phi.T @ phi) / 30, delta * DATA.rho[29] * phi[29])
    assert step.all()
    np.testing.assert_allclose(fit("fpkf", DATA[:30], alpha=0.1), before + step)


def test_fpkf_with_its_weights_held_still_moves_along_the_scaled_direction_of_td():
    """So its fixed point is TD's for the same λ. A tiny α holds θ still, to first order."""
    total, moves = np.eye(4), []
    for s in samples(ARRAYS, 0.7):
        total = total + np.outer(s.x, s.x)
        moves.append(np.linalg.solve(total / s.k, s.td_error(THETA0) * s.trace))
    theta = fit("fpkf", DATA, alpha=1e-9, lambda_=0.7, epsilon=1, theta0=THETA0)
    np.testing.assert_allclose((theta - THETA0) / 1e-9, sum(moves), rtol=1e-5)


def test_ktd_without_drift_is_brm():
    np.testing.assert_allclose(fit("ktd", DATA), fit("brm", DATA))


def test_gptd_regresses_on_the_returns_of_whole_episodes():
    returns, later = np.zeros(len(EPISODES)), 0
    for t in reversed(range(len(EPISODES))):
        returns[t] = later = EPISODES.rho[t] * (EPISODES.rewards[t] + 0.9 * later * ~EPISODES.terminated[t])
    phi = EPISODES.features
    expected = np.linalg.solve(phi.T @ phi + 0.5 * np.eye(4), phi.T @ returns + 0.5 * THETA0)
    np.testing.assert_allclose(fit("gptd", EPISODES, epsilon=0.5, theta0=THETA0), expected)
    # A time limit that falls on an episode's last step does not stop that step from being terminated.
    also_truncated = replace(EPISODES, truncated=EPISODES.terminated)
    np.testing.assert_allclose(fit("gptd", also_truncated, epsilon=0.5, theta0=THETA0), expected)


def test_gptd_on_policy_is_lstd_with_lambda_1():
    data = replace(EPISODES, rho=np.ones(len(EPISODES)))
    np.testing.assert_allclose(fit("gptd", data), fit("lstd", data, lambda_=1))
