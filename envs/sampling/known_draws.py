"""Noticing a NumPy whose `Generator` draws other numbers, which NumPy does not promise to keep."""

import hashlib
from functools import cache

import numpy as np

from gtdsweep.envs.sampling.randomness import Purpose, generator

_KNOWN = "299954c1d20f8f7f"


def draws_mark() -> str:
    """Return what sets this NumPy's results apart. It is empty if it draws as NumPy 2 does."""
    return "" if (digest := _digest()) == _KNOWN else f"+draws-{digest}"


@cache
def _digest() -> str:
    """Draw by every method that samplers and problems use, with each kind of argument that they give it."""
    random = generator(2**31, Purpose.NOISE, 3)
    draws = [
        [random.random(), random.integers(2**31)],
        random.random((8, 2)),
        random.standard_normal((2000, 2)).astype(np.float32),  # its tails round as the C library does
        *(random.integers(high, size=8) % 2**50 for high in (2, 100, 2**31, 2**62)),
        *(random.permutation(count) for count in (5, 1000)),
        random.permuted(np.tile(np.arange(6), (9, 1)), axis=1),
    ]
    return hashlib.sha256(b"".join(np.asarray(each, dtype="<f8").tobytes() for each in draws)).hexdigest()[
        :16
    ]
