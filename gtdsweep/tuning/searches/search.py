"""What a search is: a generator that asks for cells, and is sent their losses, of which less is better.

It sees nothing else, and no held-out seed. So replaying it against the store resumes it, and it ends the
same way however its cells were batched.
"""

from collections.abc import Callable, Generator
from dataclasses import dataclass

import numpy as np

from gtdsweep.sweep.configurations import Configurations


@dataclass(frozen=True, eq=False)
class Wanted:
    """The numbered configurations, on the first `seeds` of the tuning seeds."""

    configurations: Configurations
    numbers: np.ndarray  # rising
    seeds: int
    is_probe: bool = False  # these lie outside the pool's grid, and do not become part of it


# The losses have a row for each configuration and a column for each seed, and are infinite where a cell
# diverged. A search returns the numbers of the configurations that it ran on every seed.
Rounds = Generator[Wanted, np.ndarray, np.ndarray]

Search = Callable[[Configurations, int], Rounds]  # given the number of tuning seeds


def full_grid(configurations: Configurations, seeds: int) -> Rounds:
    """The simplest search: every configuration on every seed."""
    everything = np.arange(configurations.size)
    yield Wanted(configurations, everything, seeds)
    return everything


def united(configurations: Configurations, *numbers: np.ndarray) -> np.ndarray:
    """Return all the numbers once each, rising. On millions, `np.union1d` takes minutes and gigabytes."""
    is_among = np.zeros(configurations.size, dtype=bool)
    for some in numbers:
        is_among[some] = True
    return np.flatnonzero(is_among)
