import numpy as np
import pytest
from scipy.sparse import csr_array

from gtdsweep.envs.estimated.errors import SparseQuadratic, mean_squared_error
from gtdsweep.envs.exact.quadratic import Quadratic
from gtdsweep.learners.engines.base import Weights
from gtdsweep.worker.scoring import Scorer

VARIANCE = np.array([4.0, 0.0])
FORMS = [
    (np.asarray, 5, 30, Quadratic),
    (np.asarray, 40_000, 30, Quadratic),
    (csr_array, 2000, 30, Quadratic),
    (csr_array, 40, 300, SparseQuadratic),
]


def tiled_rows(count, width):
    """Three tilings, whose columns each add up to the same, in unlike units. The last columns are unused."""
    random, rows = np.random.default_rng(0), np.zeros((count, width))
    for tiling, unit in enumerate((1, 1e-4, 50)):
        rows[np.arange(count), tiling * (width // 4) + random.integers(width // 4, size=count)] = unit
    return rows


@pytest.mark.parametrize(("form", "count", "width", "kind"), FORMS)
@pytest.mark.parametrize("root", [False, True])
def test_each_form_gives_the_mean_squared_error_and_scores_alike_in_any_batch(form, count, width, kind, root):
    random, rows = np.random.default_rng(1), tiled_rows(count, width)
    targets, thetas = random.normal(size=count), random.normal(size=(37, width + 2))
    measure = mean_squared_error(form(rows), targets, root=root, noise_variance=VARIANCE)
    expected = ((thetas[:, :width] @ rows.T - targets) ** 2).mean(axis=1) + 4 * thetas[:, width] ** 2
    expected = np.sqrt(expected) if root else expected
    assert isinstance(measure, kind)
    np.testing.assert_allclose(measure(thetas), expected, rtol=1e-11)
    assert measure(thetas[3]) == pytest.approx(expected[3], rel=1e-11)
    assert measure(np.r_[np.zeros(width - 1), np.nan, 0, 0]) == np.inf

    scorer = Scorer([measure])
    sizes, (errors,) = scorer(Weights(thetas))
    np.testing.assert_allclose(errors, expected, rtol=1e-11)
    np.testing.assert_array_equal(sizes, np.abs(thetas).max(axis=1))
    np.testing.assert_array_equal(scorer(Weights(thetas[20:23]))[1][0], errors[20:23])


@pytest.mark.parametrize(("form", "count", "width", "kind"), FORMS)
def test_a_small_error_keeps_its_digits(form, count, width, kind):
    random, rows = np.random.default_rng(2), tiled_rows(count, width)
    theta, misses = random.normal(size=width), 1e-7 * random.normal(size=count)
    measure = mean_squared_error(form(rows), rows @ theta + misses, root=False, noise_variance=np.zeros(0))
    assert measure(theta) == pytest.approx(np.mean(misses**2), rel=1e-4, abs=0)
