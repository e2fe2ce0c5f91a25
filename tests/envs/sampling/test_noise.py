import numpy as np
import pytest
from scipy.special import erfc, k0e
from support.mdps import chain_arrays, dense

from gtdsweep.envs import FiniteMDP, make_problem
from gtdsweep.envs.builtin.random_walk import random_walk
from gtdsweep.envs.exact.truth import METRICS
from gtdsweep.envs.limits import MAX_FEATURES
from gtdsweep.envs.sampling.normalisation import normalised_moments


def test_a_column_is_the_same_however_many_there_are():
    few, many = (make_problem("boyan", noise_features=count).sample(3000, 1) for count in (13, 400))
    np.testing.assert_array_equal(few.features, many.features[:, :17])
    np.testing.assert_array_equal(few.second_next_features, many.second_next_features[:, :17])


def test_columns_are_independent_with_their_own_sigma():
    sigma = np.linspace(0.5, 2, 12)
    data = make_problem("random-walk", sampling="uniform", noise_features=12, noise_sigma=sigma).sample(
        20_000, 0
    )
    live = ~(data.terminated | data.second_terminated)[:-1]
    parts = (data.features[:-1], data.next_features[:-1], data.second_next_features[:-1], data.features[1:])
    columns = np.hstack([part[live, 5:] / sigma for part in parts])
    np.testing.assert_allclose(columns.T @ columns / len(columns), np.eye(48), atol=6 / np.sqrt(len(columns)))


@pytest.mark.parametrize("normalize", [False, True])
def test_fixed_noise_is_a_wider_table_shared_by_all_seeds(normalize):
    problem = make_problem("random-walk", noise_features=3, noise_mode="fixed", normalize=normalize)
    rows = np.unique(np.vstack([problem.sample(200, seed).features for seed in (0, 1)]), axis=0)
    assert rows.shape == (5, 8) and rows[:, 5:].all()
    assert np.allclose(np.linalg.norm(rows, axis=1), 1) == normalize
    table = np.pad(rows[np.argsort(rows[:, :5].argmax(axis=1))], ((1, 1), (0, 0)))
    wide = FiniteMDP(
        **vars(random_walk(5, "tabular", 0.95, 0, 0.5, 0.5)) | {"features": table, "theta0": None}
    )
    theta = np.linspace(-1, 1, 8)
    for metric, value in dense(wide).errors(theta).items():
        assert problem.error(metric, theta) == pytest.approx(value)


@pytest.mark.parametrize("normalize", [False, True])
@pytest.mark.parametrize("mode", ["fresh", "fixed"])
def test_noise_of_sigma_zero_changes_nothing(mode, normalize):
    clean = make_problem("random-mdp-small", normalize=normalize)
    silent = make_problem(
        "random-mdp-small", noise_features=2, noise_sigma=0, noise_mode=mode, normalize=normalize
    )
    for metric in METRICS:
        assert silent.error(metric, np.ones(12)) == pytest.approx(clean.error(metric, np.ones(10)), rel=1e-12)
    np.testing.assert_allclose(silent.fixed_point(), np.pad(clean.fixed_point(), (0, 2)), atol=1e-12)
    np.testing.assert_allclose(
        silent.sample(50, 0).features, np.pad(clean.sample(50, 0).features, ((0, 0), (0, 2)))
    )


@pytest.mark.parametrize("scale", [1e-20, 1, 1e20])
def test_normalised_moments_match_their_closed_forms_for_one_column(scale):
    x = np.array([1e-3, 0.5, 1, 7])
    gain, spread, variance = normalised_moments(scale * x[:, None], np.array([scale]))
    squared_gain = np.sqrt(np.pi / 2) / x * np.exp(x**2 / 2) * erfc(x / np.sqrt(2))
    np.testing.assert_allclose(gain * scale, k0e(x**2 / 4) / np.sqrt(2 * np.pi), rtol=1e-12)
    np.testing.assert_allclose((gain**2 + spread**2) * scale**2, squared_gain, rtol=1e-12)
    np.testing.assert_allclose(variance[:, 0], 1 - x**2 * squared_gain, rtol=1e-10)


@pytest.mark.parametrize("sigma", [[1.0], [0, 1e-6, 3, 1e4], [0.1] * 5000])
def test_normalised_vectors_have_a_mean_squared_length_of_one(sigma):
    x = np.array([0, 1e-8, 1, 1e5])
    gain, spread, variance = normalised_moments(x[:, None], np.array(sigma))
    np.testing.assert_allclose((gain**2 + spread**2) * x**2 + variance.sum(axis=1), 1, rtol=1e-12)


def test_normalize_with_a_row_of_zeros():
    mdp = FiniteMDP(**chain_arrays([[0, 1], [1, 0]], features=[[0], [3]]))
    assert make_problem(mdp, normalize=True).sample(2, 0).features.tolist() == [[0], [1]]
    noisy, theta = make_problem(mdp, normalize=True, noise_features=1), np.array([2, 5])
    values = noisy.sample(40_000, 0).features @ theta
    assert noisy.error("msve", theta) == pytest.approx(np.mean((values - 10) ** 2), rel=0.02)


def test_chunks_stay_small_at_the_feature_limit():
    problem = make_problem("baird", noise_features=MAX_FEATURES - 8)
    assert next(problem.stream(10**12, 0)).features.nbytes <= 4e6
    assert problem.measure("rmspbe").matrix.shape == (7, 8)


@pytest.mark.parametrize("mode", ["fresh", "fixed"])
@pytest.mark.parametrize(
    ("theta0", "expected"),
    [
        (None, [1, 1, 1, 1, 1, 1, 10, 1, 0, 0]),
        ("Default", [1, 1, 1, 1, 1, 1, 10, 1, 0, 0]),
        ("zeros", [0] * 10),
        ("ones", [1] * 10),
        (range(8), [*range(8), 0, 0]),
        (np.arange(10.0), [*range(10)]),
    ],
)
def test_first_weights(theta0, expected, mode):
    problem = make_problem("baird", noise_features=2, noise_mode=mode, theta0=theta0)
    assert problem.theta0.tolist() == expected
    assert (problem.n_features, problem.n_real_features) == (10, 8)
    assert problem.divergence_limit == 1e6 * max(1, *expected)


@pytest.mark.parametrize("mode", ["fresh", "fixed"])
def test_normalised_features_bound_the_curvature_by_their_unit_length(mode):
    facts = make_problem("baird", noise_features=2, noise_mode=mode, normalize=True).inspect()
    assert facts["curvature_norm_bound"] == pytest.approx((1 + 0.99) ** 2)
