import numpy as np

from gtdsweep.core.compiling import jit, simd


def test_a_quotient_by_a_root_is_right_to_rounding_at_every_size():
    def in_place(values):
        for i in range(0, len(values), simd.WIDTH):
            simd.store(values, i, simd.over_root(simd.splat(3.0), simd.load(values, i), simd.splat(1e-8)))

    squares = 10 ** np.random.default_rng(0).uniform(-300, 300, 2**16)
    jit.compiled(in_place)(found := squares.copy())
    np.testing.assert_allclose(found, 3 / (np.sqrt(squares) + 1e-8), rtol=4 * np.finfo(float).eps)
