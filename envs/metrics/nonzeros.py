"""How sparse the weights are."""

import numpy as np

from gtdsweep.core.metric import Metric


def count(weights: np.ndarray, problem: object) -> np.ndarray:
    return np.count_nonzero(weights, axis=1)


NONZEROS = Metric("nonzeros", "count of non-zero weights", count, chooses=False)
