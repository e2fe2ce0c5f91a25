"""The reference estimate v̂ of a log, from a bounded sample of its learning rows."""

from collections.abc import Callable

import numpy as np

from gtdsweep.core.sparse import Features, as_csr, is_sparse
from gtdsweep.envs.logged.episodes import Episodes
from gtdsweep.envs.sampled.footprints import TREE_ROWS
from gtdsweep.envs.sampled.reference import Reference, Rows, suits_a_table

View = Callable[[Features], np.ndarray]  # gives observations as v̂ sees them

_TABLE_ROWS, _MOST_VALUES = 250_000, 1_000_000
_WINDOW = 1000  # rows that stay together in a sample
_MOST_COLUMNS, _COMPONENTS = 99, 32
_WILD_SHARE, _WILD_GAP = 0.02, 2  # of the readings at each end, and in widths of the others


def fitted(learning: Episodes, gamma: float) -> tuple[Reference, View]:
    view = _view(learning.steps["features"][_sample(learning, TREE_ROWS)])
    width = view(learning.steps["features"][:1]).shape[1]
    rows = _rows(learning, min(_TABLE_ROWS, 4 * _MOST_VALUES // width), view)
    if not suits_a_table(rows):
        rows = _rows(learning, min(TREE_ROWS, _MOST_VALUES // width), view)
    return Reference(rows, gamma), view


def _sample(learning: Episodes, most: int) -> np.ndarray:
    rows = learning.rows
    windows = np.arange(len(rows)) // _WINDOW
    return np.asarray(rows[windows * most % len(rows) < most])


def _rows(learning: Episodes, most: int, view: View) -> Rows:
    steps = learning.taken(rows := _sample(learning, most))
    is_last = steps["terminated"] | steps["truncated"] | (np.diff(rows, append=0) != 1)
    seen = view(steps["features"]), view(steps["next_features"])
    return Rows(*seen, steps["rewards"], steps["rho"], steps["terminated"], is_last)


def _view(sample: Features) -> View:
    """Wild readings are pulled in, and wide observations become their principal components."""
    if is_sparse(sample):
        return _components(sample) if sample.shape[1] > _MOST_COLUMNS else lambda rows: rows.toarray()
    low, high = np.quantile(sample, [_WILD_SHARE, 1 - _WILD_SHARE], axis=0)
    reach = np.where(high > low, _WILD_GAP * (high - low), np.inf)

    def tamed(rows: np.ndarray) -> np.ndarray:
        return np.asarray(rows.clip(low - reach, high + reach))

    if sample.shape[1] <= _MOST_COLUMNS:
        return tamed
    centre, scale = tamed(sample).mean(axis=0), tamed(sample).std(axis=0)
    scale[scale == 0] = np.inf
    narrow = _components((tamed(sample) - centre) / scale)
    return lambda rows: narrow((tamed(rows) - centre) / scale)


def _components(sample: Features) -> View:
    """The product is sparse, since that rounds equal observations alike, as a table needs."""
    from sklearn.utils.extmath import randomized_svd

    used = np.union1d(np.flatnonzero(abs(sample).sum(axis=0)), 0)
    axes = randomized_svd(sample[:, used], _COMPONENTS, n_iter=2, random_state=0)[2].T
    return lambda rows: as_csr("features", rows[:, used]) @ axes
