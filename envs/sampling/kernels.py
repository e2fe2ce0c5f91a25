"""The sequential part of sampling, compiled. All random numbers are drawn by the caller."""

import numpy as np

from gtdsweep.core.compiling.jit import compiled


@compiled
def walk_states(
    start_cdf: np.ndarray,
    action_cdf: np.ndarray,
    successor_cdf: np.ndarray,
    restarts: np.ndarray,
    limit: int,
    previous: int,
    age: int,
    states: np.ndarray,
    draws: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return an action, a successor and the episode's length so far, for each of `states`.

    A state of −1 is filled in first: with the previous successor, or with a start if that is −1 or restarts,
    or if the episode's `age` has reached the limit.
    """
    actions, successors, ages = np.empty_like(states), np.empty_like(states), np.empty_like(states)
    for t in range(len(states)):
        if states[t] < 0:
            if previous < 0 or restarts[previous] or age == limit:
                previous, age = _pick(start_cdf, draws[t, 0]), 0
            states[t] = previous
        ages[t] = age = age + 1
        actions[t] = _pick(action_cdf[states[t]], draws[t, 1])
        successors[t] = previous = _pick(successor_cdf[states[t], actions[t]], draws[t, 2])
    return actions, successors, ages


@compiled
def _pick(cdf: np.ndarray, draw: float) -> int:
    """Find the first outcome whose running sum exceeds the draw, by a bisection that has no branches."""
    first, count = 0, len(cdf)
    while count > 1:
        half = count // 2
        first += half * (cdf[first + half - 1] <= draw)
        count -= half
    return first


@compiled
def walk_linear(dynamics: np.ndarray, first: np.ndarray, shocks: np.ndarray) -> np.ndarray:
    """Return `first` and the states after it, each `dynamics` times the one before plus a shock."""
    states = np.empty((len(shocks) + 1, len(first)))
    for i in range(len(first)):
        states[0, i] = first[i]
    for t in range(len(shocks)):
        for i in range(len(first)):
            total = shocks[t, i]
            for j in range(len(first)):
                total += dynamics[i, j] * states[t, j]
            states[t + 1, i] = total
    return states
