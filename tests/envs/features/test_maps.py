from itertools import product

import numpy as np
import pytest
from scipy import sparse

from gtdsweep import InputError
from gtdsweep.core.user_code.references import GivenCode
from gtdsweep.envs.features.options import feature_map
from gtdsweep.envs.features.space import Space

LOW, HIGH = np.array([-1.0, 10.0]), np.array([3.0, 12.0])
BOX = Space((2,), LOW, HIGH, is_discrete=False)
POINTS = np.vstack([LOW, HIGH, np.random.default_rng(0).uniform(LOW, HIGH, (300, 2))])


def mapped(features, space=BOX, **options):
    features = features if isinstance(features, str) else GivenCode(features)
    return feature_map({"features": features, "size": None} | options, space, lambda: POINTS, None)


def test_raw_features_end_in_a_constant():
    assert mapped("raw")(np.array([[2, 11]])).tolist() == [[2, 11, 1]]


def test_one_hot_features_count_through_each_combination():
    space = Space((2,), np.array([1.0, 0]), np.array([3.0, 1]), is_discrete=True)
    features = mapped("one-hot", space)
    np.testing.assert_array_equal(features(np.array([*product([1, 2, 3], [0, 1])])).toarray(), np.eye(6))
    with pytest.raises(InputError, match="outside the observation space"):
        features(np.array([[4, 0]]))


def test_each_tiling_is_a_grid_moved_by_odd_multiples():
    rows = mapped("tiles", tilings=4, tiles=3)(POINTS)
    expected = np.zeros((len(POINTS), 4, 4, 4))
    for row, (x, y) in enumerate((POINTS - LOW) / (HIGH - LOW) * 3):
        for tiling, (dx, dy) in enumerate([(0, 0), (0.25, 0.75), (0.5, 0.5), (0.75, 0.25)]):
            expected[row, tiling, int(x + dx), int(y + dy)] = 1
    np.testing.assert_array_equal(rows.toarray(), expected.reshape(len(POINTS), 64))


def test_hashing_keeps_which_tiles_are_shared_and_spreads_them_evenly():
    plain, hashed = (mapped("tiles", tilings=8, tiles=8, size=size)(POINTS) for size in (None, 1_000_000))
    assert hashed.shape[1] == 1_000_000
    assert ((plain @ plain.T) > (hashed @ hashed.T)).nnz == 0
    # Of 648 tiles in a million places, 0.2 pairs collide on average, and three do so once in 700 hashes.
    assert 0 <= len(np.unique(plain.indices)) - len(np.unique(hashed.indices)) < 3
    counts = np.bincount(np.unique(hashed.indices) // 250_000)
    assert counts.min() > 0.7 * counts.max()
    assert set(mapped("tiles", tilings=8, tiles=8, size=5)(POINTS).data) == {1}


def test_fourier_features_are_cosines_of_the_scaled_observation():
    expected = np.cos(np.pi * (POINTS - LOW) / (HIGH - LOW) @ np.array([*product(range(3), repeat=2)]).T)
    np.testing.assert_allclose(mapped("fourier", order=2)(POINTS), expected, atol=1e-14)


def test_missing_bounds_come_from_the_sample_and_others_stay():
    space = Space((2,), np.array([-5, -np.inf]), np.array([np.finfo("f4").max, 20]), is_discrete=False)
    corners = mapped("fourier", space, order=1)(np.array([[-5, 10], [3, 20], [99, -99]]))
    np.testing.assert_allclose(corners, [[1, 1, 1, 1], [1, -1, -1, 1], [1, 1, -1, -1]])


class IndexTable:
    def __init__(self):
        self.seen = {}

    def __call__(self, observations):
        return np.eye(50)[[self.seen.setdefault(int(x), len(self.seen)) for x in observations[:, 0]]]


@pytest.mark.parametrize(
    ("features", "options", "message"),
    [
        ("one-hot", {}, "whole numbers within bounds"),
        ("tiles", {"tilings": 8, "tiles": 1000}, "8,016,008 features.*give a `size`"),
        ("fourier", {"order": 100}, "10,201 features, and the limit is 10,000"),
        (lambda batch: batch - batch.mean(axis=0), {}, "another batch or order"),
        (IndexTable(), {}, "another batch or order"),
        (lambda batch: batch[0], {}, "a row of features for each"),
        (lambda batch: batch * np.nan, {}, "not finite"),
        (lambda batch: batch.missing, {}, r"test_maps.py, line \d+: AttributeError"),
    ],
)
def test_features_that_cannot_work_are_refused(features, options, message):
    with pytest.raises(InputError, match=message):
        mapped(features, **options)


def test_a_users_function_may_give_sparse_rows():
    features = mapped(lambda batch: sparse.coo_matrix(np.pad(batch, ((0, 0), (0, 5)))))
    assert (features.width, features.active) == (7, 2)
    np.testing.assert_array_equal(features(POINTS).toarray()[:, :2], POINTS)
