"""The memory that estimated errors take, counted from the arrays that are alive at once."""

from collections.abc import Sequence

from gtdsweep.core.processes.machine import Footprint
from gtdsweep.envs.estimated.errors import is_worth_reducing, stretch_rows
from gtdsweep.envs.estimated.targets import UNITS
from gtdsweep.envs.features.maps import FeatureMap

SCALE_ROWS = 1000  # of a log, which show how large its weights may have to be
DIRECTIONS = 32  # at most, in which a projected error is resampled
FOLDS, ERROR_ROWS = 20, 20_000  # of the errors of a log's reference, and the most rows that have them
TREE_ROWS = 60_000  # the most that its trees are grown on

_DENSE, _SPARSE = 8, 16  # bytes for each value; a sparse one has its column too
_TARGETS, _REFERENCE = 400, 3000  # bytes that are worked in for each scoring row, and for each fitted one
_MOST_RESAMPLED = 2**27  # bytes

_Bytes = tuple[int, int]  # those that are held, and those that are worked in


def log_footprint(rows: int, features: FeatureMap, metrics: Sequence[str]) -> Footprint:
    """Count one measure of each metric, and its resampling. Rows of features last only while one is made."""
    width, active = features.width, features.active or features.width
    errors = _DENSE * FOLDS * min(rows, ERROR_ROWS)
    slopes = _SPARSE * FOLDS * min(width, min(rows, ERROR_ROWS) * active)
    kept, copies = _resampled(-(-rows // resampling_stride(rows, features)), UNITS, features)
    # The slopes are made, first dense, while the copies of the resampled rows are still alive.
    resampled = kept + slopes, copies + 2 * slopes + _DENSE * FOLDS * width
    fitting = _REFERENCE * (min(3 * rows, TREE_ROWS) + min(4 * rows, TREE_ROWS)) + 2 * _DENSE * FOLDS * rows
    parts = [(0, 4 * _rows(min(rows, SCALE_ROWS), features))]
    for metric in metrics:
        if metric.endswith("msre"):
            made = _squared_error(rows, features), resampled
            parts += [(held, working + _rows(rows, features)) for held, working in made]
            parts += [(2 * _DENSE * rows + errors, _TARGETS * rows + fitting)]
        else:
            sums = UNITS * min(DIRECTIONS, width) * width
            used = min(width, rows * active)  # the projection factors a matrix over the features that occur
            factors = _DENSE * min(rows, used) * width, _DENSE * (4 * width**2 + 6 * used**2)
            parts += [factors, (_SPARSE * sums, 3 * _SPARSE * sums)]
    return _total(parts, rows, "rows", features)


def resampling_stride(rows: int, features: FeatureMap) -> int:
    """Return the distance between a log's resampled rows, which workers must be sent."""
    is_small = _resampled(rows, UNITS, features)[0] <= _MOST_RESAMPLED
    return 1 if is_small else -(-rows * (features.active or features.width) * _SPARSE // _MOST_RESAMPLED)


def simulator_footprint(states: int, units: int, features: FeatureMap, metrics: Sequence[str]) -> Footprint:
    """Count two sets of test states. Each keeps its rows of features, and resamples each measure."""
    rows = _rows(states, features)
    errors = [_squared_error(states, features), _resampled(states, units, features)]
    parts = [(rows, 2 * rows if features.active else rows), *errors * len(metrics)]
    return _total(2 * parts, states, "test states", features)


def _total(parts: list[_Bytes], rows: int, noun: str, features: FeatureMap) -> Footprint:
    count = f"{features.active:,} active" if features.active else f"{features.width:,}"
    return Footprint(
        held=sum(held for held, _ in parts),
        working=max(working for _, working in parts) + 4 * _DENSE * features.width,  # θ₀ and its like
        cause=f"Scoring {rows:,} {noun} of {count} features",
        remedy=f"Use fewer features, as with fewer `tilings` or a lower `order`, or fewer {noun} or metrics.",
    )


def _rows(rows: int, features: FeatureMap) -> int:
    return rows * (_SPARSE * features.active if features.active else _DENSE * features.width)


def _squared_error(rows: int, features: FeatureMap) -> _Bytes:
    width, given = features.width, _rows(rows, features)
    if not features.active:
        return _DENSE * min(rows, width) * width, 4 * _DENSE * min(rows, stretch_rows(width) + width) * width
    if is_worth_reducing(width, rows * features.active):
        return _DENSE * width**2, 2 * given + 8 * _DENSE * width**2
    return given, given


def _resampled(rows: int, units: int, features: FeatureMap) -> _Bytes:
    """Each unit's dense rows are folded, and then held as sparse ones."""
    values = rows * features.active if features.active else min(rows, units * features.width) * features.width
    return _SPARSE * values, 4 * _SPARSE * values  # the oldest libraries that we support need the fourth
