"""TDC on sparse features: against JAX, as the features grow, and in a sweep with a million of them."""

from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
from scipy.sparse import csr_array

import gtdsweep
from benchmarks.kernels import Columns
from benchmarks.measuring import Row, cpu_seconds
from gtdsweep.learners import LEARNERS
from gtdsweep.learners.prepared import prepare

_ACTIVE, _STEPS, _CELLS = 10, 30_000, 64
_TARGETS = {1000: 2, 100_000: 5}
_JAX_BATCHES = (1, 4, 16, 64)


def _sample(features: int, steps: int) -> gtdsweep.Transitions:
    """Each tiling's tile is drawn afresh at every step, which is the hardest case for the cache."""
    random, tiles = np.random.default_rng(0), features // _ACTIVE
    columns = (random.integers(tiles, size=(steps + 1, _ACTIVE)) + tiles * np.arange(_ACTIVE)).ravel()
    rows = csr_array((np.ones(len(columns)), columns, _ACTIVE * np.arange(steps + 2)), (steps + 1, features))
    return gtdsweep.Transitions(rows[:-1], random.normal(size=steps), rows[1:], 0.9)


def _ours(data: gtdsweep.Transitions, parameters: Columns) -> np.ndarray:
    batch = prepare(LEARNERS["tdc"]).start(parameters, np.zeros(data.features.shape[1]), sparse=True)
    for chunk in data.chunks():
        batch.feed(chunk)
        batch.learn(0, len(chunk))
    return batch.advance(0, 0)


def _on_jax(data: gtdsweep.Transitions) -> Callable[[Columns], np.ndarray]:
    import jax
    import jax.numpy as jnp

    jax.config.update("jax_enable_x64", True)
    active = (each.indices.reshape(-1, _ACTIVE) for each in (data.features, data.next_features))
    samples = tuple(map(jnp.asarray, (*active, data.rewards)))

    def cell(p: Columns, samples: tuple) -> jax.Array:
        def step(state: tuple, sample: tuple) -> tuple:
            (theta, w), (now, after, reward) = state, sample
            delta, guess = reward + data.gamma * theta[after].sum() - theta[now].sum(), w[now].sum()
            changes = jnp.repeat(p["alpha"] * jnp.stack([delta, -data.gamma * guess]), _ACTIVE)
            theta = theta.at[jnp.concatenate([now, after])].add(changes)
            return (theta, w.at[now].add(p["kappa"] * p["alpha"] * (delta - guess))), None

        return jax.lax.scan(step, (jnp.zeros(data.features.shape[1]),) * 2, samples)[0][0]

    compiled = jax.jit(jax.vmap(cell, in_axes=(0, None)))
    return lambda parameters: np.asarray(compiled(parameters, samples))


def _against_jax(features: int) -> Row:
    random, data = np.random.default_rng(0), _sample(features, _STEPS)
    cells = {"alpha": random.uniform(0.001, 0.01, _CELLS), "kappa": random.uniform(0.1, 1, _CELLS)}
    cells |= dict.fromkeys(("lambda", "decay"), np.zeros(_CELLS))
    on_jax = _on_jax(data)
    np.testing.assert_allclose(on_jax(cells), _ours(data, cells), rtol=1e-8, atol=1e-12)
    runs = {str(n): lambda n=n: on_jax({name: x[:n] for name, x in cells.items()}) for n in _JAX_BATCHES}
    seconds = cpu_seconds(runs | {"ours": lambda: _ours(data, cells)})
    ours = _CELLS * _STEPS / seconds["ours"] / 1e6
    theirs = max(size * _STEPS / seconds[str(size)] / 1e6 for size in _JAX_BATCHES)
    return Row(
        f"Sparse steps of tdc per CPU-second at {features:,} features, against JAX",
        f"{ours / theirs:.2f}× ({ours:.3g} against {theirs:.3g} million)",
        f"≥ {_TARGETS[features]}×",
        ours / theirs >= _TARGETS[features],
    )


def _growth_of_fit() -> Row:
    samples = {str(features): _sample(features, 200_000) for features in _TARGETS}
    runs = {name: lambda data=data: gtdsweep.fit("tdc", data, alpha=0.01) for name, data in samples.items()}
    small, large = cpu_seconds(runs).values()
    result = f"{large / small:.2f}× ({large:.3f} s against {small:.3f} s)"
    return Row("Sparse `fit` at 100,000 features, against 1,000", result, "< 2.5×", large / small < 2.5)


def sparse(scratch: Path) -> Iterator[Row]:
    yield from map(_against_jax, _TARGETS)
    yield _growth_of_fit()
