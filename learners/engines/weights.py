"""What a batch reports at a checkpoint. A scorer asks only for what it needs, which may be far from all."""

from abc import ABC, abstractmethod

import numpy as np


class Weights(ABC):
    """Each result has a row for each running cell, and holds until the batch next changes."""

    @abstractmethod
    def whole(self) -> np.ndarray: ...

    @abstractmethod
    def of(self, features: np.ndarray) -> np.ndarray:
        """Return the weights of these features alone."""

    @abstractmethod
    def sizes(self) -> np.ndarray:
        """Return the largest weight in size, or NaN if any is NaN.

        Weights that have not changed since this was last asked, or since the start, may be left out.
        """

    @abstractmethod
    def nonzeros(self) -> np.ndarray:
        """Count the weights that are not 0."""


class DenseWeights(Weights):
    def __init__(self, array: np.ndarray) -> None:
        self._array = array

    def whole(self) -> np.ndarray:
        return self._array

    def of(self, features: np.ndarray) -> np.ndarray:
        return self._array[:, features]

    def sizes(self) -> np.ndarray:
        return np.maximum(self._array.max(axis=1), -self._array.min(axis=1))

    def nonzeros(self) -> np.ndarray:
        return np.count_nonzero(self._array, axis=1)
