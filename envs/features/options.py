"""The options that choose a feature map, which simulators and logs share."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from gtdsweep.core.exceptions import InputError
from gtdsweep.core.user_code.references import WordOrCode, load_code
from gtdsweep.core.user_code.snapshot import Snapshot
from gtdsweep.core.values import Count, Kind, Nullable, Setting
from gtdsweep.envs.features.maps import FeatureMap, Fourier, OneHot, Raw, Tiles
from gtdsweep.envs.features.own import OwnFeatures
from gtdsweep.envs.features.ranges import ENDS, Bound, ranged
from gtdsweep.envs.features.space import Space
from gtdsweep.envs.limits import MAX_FEATURES, MAX_SPARSE_FEATURES

_BUILT_IN = {"raw": Raw, "one-hot": OneHot, "tiles": Tiles, "fourier": Fourier}
_OWN_OPTIONS = {
    "tiles": {
        "tilings": Nullable(Count(8, low=1, high=1024), 8),
        "tiles": Nullable(Count(8, low=1, high=MAX_SPARSE_FEATURES), 8),
        "size": Nullable(Count(low=1, high=MAX_SPARSE_FEATURES)),
    },
    "fourier": {"order": Nullable(Count(3, high=MAX_FEATURES), 3)},
}
_ADVICE = {
    "tiles": "Use fewer tiles or tilings, or give a `size` to hash them into.",
    "fourier": "Use a lower order, or tiles with a `size`.",
    "one-hot": "Give `low` and `high`, or use tiles with a `size`.",
}


def feature_options(default: str) -> dict[str, Kind]:
    words = tuple(dict.fromkeys([default, *_BUILT_IN]))
    own = {name: kind for kinds in _OWN_OPTIONS.values() for name, kind in kinds.items()}
    return {"features": WordOrCode(words, default), **own, **dict.fromkeys(ENDS, Bound())}


def without_unused(options: dict[str, Setting]) -> dict[str, Setting]:
    """Make the options of other feature maps null, so that they do not multiply a sweep's problems.

    `low` and `high` are left out unless they are used, so that tables have no columns for them.
    """
    for features, kinds in _OWN_OPTIONS.items():
        for name, kind in kinds.items():
            value = kind.default if options[name] is None else options[name]
            options = options | {name: value if options["features"] == features else None}
    unused = [end for end in ENDS if options[end] is None or options["features"] not in _BUILT_IN]
    return {name: value for name, value in options.items() if name not in unused}


def feature_map(
    options: Mapping[str, Any], space: Space, sample: Callable[[], np.ndarray], folder: Path
) -> FeatureMap:
    """`sample` gives some observations that no seed changes. It is called only if they are needed."""
    features = options["features"]
    if features == "default":
        features = "one-hot" if space.is_discrete else "raw"
    if features in _OWN_OPTIONS and not space.is_bounded:
        space = space.bounded_by(sample())
    if features == "one-hot" and not space.is_discrete:
        raise InputError(
            "one-hot features need observations that are whole numbers within bounds, and these are not. "
            "Use tiles, fourier or raw."
        )
    if features not in _BUILT_IN:
        return OwnFeatures(space, Snapshot.of(features, load_code(features, folder)), sample())
    space = ranged(space, features, options, sample() if space.is_logged else None)
    found: FeatureMap = _BUILT_IN[features](
        space, **{name: options[name] for name in _OWN_OPTIONS.get(features, ())}
    )
    if found.width > (limit := MAX_SPARSE_FEATURES if found.active else MAX_FEATURES):
        count = f"{found.width:,}" if found.width < 10**15 else "over 10¹⁵"
        raise InputError(
            f"With {space.size:,} numbers in an observation, `features: {features}` gives {count} features, "
            f"and the limit is {limit:,}. {_ADVICE.get(features, '')}".strip()
        )
    return found
