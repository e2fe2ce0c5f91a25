"""One random stream for each purpose, so that drawing more for one never moves another."""

from enum import IntEnum

import numpy as np


class Purpose(IntEnum):
    INSTANCE = 0
    FIXED_NOISE = 1
    TRAJECTORY = 2
    SECOND_SAMPLE = 3
    NOISE = 4
    NEXT_NOISE = 5
    SECOND_NOISE = 6
    TRIAL = 7
    TEST_STATES = 8
    ROLLOUTS = 9
    SPLIT = 10
    REFERENCE = 11


def generator(seed: int, purpose: Purpose, part: int = 0) -> "np.random.Generator":
    return np.random.Generator(np.random.PCG64(np.random.SeedSequence(seed, spawn_key=(purpose, part))))
