"""The memory that estimated errors take, counted from the arrays that are alive at once."""

from collections.abc import Sequence

from gtdsweep.core.footprint import Footprint
from gtdsweep.core.scores import is_error
from gtdsweep.envs.features.maps import FeatureMap
from gtdsweep.envs.sampled.errors import is_worth_reducing, stretch_rows

SCALE_ROWS = 1000  # of a log, which show how large its weights may have to be

_DENSE, _SPARSE = 8, 16  # bytes for each value; a sparse one has its column too

_Bytes = tuple[int, int]  # those that are held, and those that are worked in


def log_footprint(rows: int, features: FeatureMap, metrics: Sequence[str]) -> Footprint:
    """Count one measure of each metric. A log's rows of features last only while a measure is made."""
    kept, working = _squared_error(rows, features)
    returns = kept, working + _rows(rows, features)
    parts = [
        returns if each.endswith("msre") else _projected_error(rows, features)
        for each in filter(is_error, metrics)
    ]
    scale = 0, 4 * _rows(min(rows, SCALE_ROWS), features)
    return _total([*parts, scale], rows, "rows", features)


def simulator_footprint(states: int, units: int, features: FeatureMap, metrics: Sequence[str]) -> Footprint:
    """Count two sets of test states. Each keeps its rows of features, and resamples each measure."""
    rows = _rows(states, features)
    errors = [_squared_error(states, features), _resampled(states, units, features)]
    parts = [(rows, 2 * rows if features.active else rows), *errors * sum(map(is_error, metrics))]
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
    return _SPARSE * values, 3 * _SPARSE * values


def _projected_error(rows: int, features: FeatureMap) -> _Bytes:
    """It factors a matrix over the features that occur in the rows."""
    width = features.width
    used = min(width, rows * (features.active or width))
    return _DENSE * min(rows, used) * width, _DENSE * (4 * width**2 + 6 * used**2)
