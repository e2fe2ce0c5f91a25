"""The steps at which a run is scored for its `area`. They depend on its length alone."""

from functools import lru_cache

import numpy as np

_PER_E_FOLD, _PER_RUN = 32, 256  # early steps are spaced by ratio, and later ones almost evenly
_FINER = 8


@lru_cache(maxsize=16)
def area_steps(last: int, level: int = 0) -> np.ndarray:
    """Return steps from 0 to `last`. Each level has more than the one before, until it has them all.

    The gaps keep growing, so they cannot stay in time with an error that is periodic.
    """
    steps, fineness = [0], _FINER**level
    while (step := steps[-1]) < last:
        gap = step * last // (fineness * (_PER_E_FOLD * last + _PER_RUN * step))
        steps.append(min(last, step + max(1, gap)))
    return np.array(steps)
