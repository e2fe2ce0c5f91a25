"""TDCa-IST's inner loop, against JAX, C and the NumPy engine."""

import ctypes
import subprocess
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

import gtdsweep
from benchmarks.measuring import Row, cpu_seconds
from gtdsweep.core.compiling.simd import aligned_zeros
from gtdsweep.learners import LEARNERS
from gtdsweep.learners.prepared import prepare

Columns = dict[str, np.ndarray]
Run = Callable[[], np.ndarray]

STEPS = 1000
CELLS = {20: 2048, 400: 256}
# Batched peers are fastest while their arrays fit the cache, so each gets its best of these batch sizes.
_BATCHES = (32, 128, 512, 2048)
_TARGETS = {"JAX": {20: 3, 400: 2}, "C": {20: 0.8, 400: 0.8}, "NumPy engine": {20: 10, 400: 10}}


def sample(features: int, steps: int) -> gtdsweep.Transitions:
    env = "random-mdp-small" if features == 20 else "random-mdp-big"
    return gtdsweep.make_problem(env, noise_features=features // 2).sample(steps, seed=0)


def stable_parameters(features: int, cells: int) -> Columns:
    random = np.random.default_rng(0)
    ranges = {"alpha": (0.02 / features, 0.2 / features), "kappa": (0.1, 1), "eta": (0, 0.04), "nu": (0, 0.9)}
    return {name: random.uniform(*ends, cells) for name, ends in ranges.items()} | {"lambda": np.zeros(cells)}


def on_engine(engine: str, learner: str, data: gtdsweep.Transitions, parameters: Columns) -> np.ndarray:
    batch = prepare(LEARNERS[learner], engine).start(parameters, np.zeros(data.features.shape[1]))
    batch.feed(data)
    return batch.advance(0, len(data))


def _on_jax(data: gtdsweep.Transitions) -> Callable[[Columns], np.ndarray]:
    import jax
    import jax.numpy as jnp

    jax.config.update("jax_enable_x64", True)
    samples = tuple(
        map(jnp.asarray, (data.features, data.rewards, data.next_features, np.arange(len(data)) ** 0.5))
    )

    def cell(p: Columns, samples: tuple) -> jax.Array:
        def step(state: tuple, sample: tuple) -> tuple:
            (y, z, w), (phi, reward, next_phi, age) = state, sample
            alpha = p["alpha"] / (1 + p["nu"] * age)
            theta = (1 - p["nu"]) * y + p["nu"] * z
            delta, guess = reward + theta @ (data.gamma * next_phi - phi), w @ phi
            moved = theta + alpha * delta * phi - alpha * data.gamma * guess * next_phi
            y = moved - jnp.clip(moved, -alpha * p["eta"], alpha * p["eta"])
            return (y, z - p["nu"] * (theta - y), w + p["kappa"] * alpha * (delta - guess) * phi), None

        return jax.lax.scan(step, (jnp.zeros(data.features.shape[1]),) * 3, samples)[0][0]

    compiled = jax.jit(jax.vmap(cell, in_axes=(0, None)))
    return lambda parameters: np.asarray(compiled(parameters, samples))


def _in_c(data: gtdsweep.Transitions, parameters: Columns, scratch: Path) -> Run:
    library, source = scratch / "tdca_ist.so", Path(__file__).with_name("tdca_ist.c")
    if not library.exists():
        flags = ["-O3", "-march=native", "-fno-math-errno", "-shared", "-fPIC"]
        subprocess.run(["cc", *flags, source, "-o", library, "-lm"], check=True)
    function, array = ctypes.CDLL(str(library)).tdca_ist, np.ctypeslib.ndpointer(float, flags="C")
    function.argtypes = [*[ctypes.c_long] * 3, array, array, ctypes.c_double, *[array] * 5]
    (steps, features), cells = data.features.shape, len(parameters["alpha"])
    phi = aligned_zeros(steps + 1, features)
    phi[:-1], phi[-1] = data.features, data.next_features[-1]
    columns = [parameters[name] for name in ("alpha", "kappa", "eta", "nu")]

    def run() -> np.ndarray:
        out = np.empty((cells, features))
        function(cells, steps, features, phi, data.rewards, data.gamma, *columns, out)
        return out

    return run


def at_best_batch(run: Callable[[Columns], np.ndarray], parameters: Columns) -> Run:
    cells = len(parameters["alpha"])

    def part(first: int, size: int) -> np.ndarray:
        return run({name: values[first : first + size] for name, values in parameters.items()})

    sizes = sorted({min(size, cells) for size in _BATCHES})
    times = cpu_seconds({str(size): lambda size=size: part(0, size) for size in sizes}, rounds=2)
    best = min(sizes, key=lambda size: times[str(size)] / size)
    return lambda: np.concatenate([part(first, best) for first in range(0, cells, best)])


def _compare(features: int, scratch: Path) -> Iterator[Row]:
    data, parameters = sample(features, STEPS), stable_parameters(features, CELLS[features])
    runs = {
        "ours": lambda: on_engine("numba", "tdca-ist", data, parameters),
        "JAX": at_best_batch(_on_jax(data), parameters),
        "C": _in_c(data, parameters, scratch),
        "NumPy engine": at_best_batch(lambda some: on_engine("numpy", "tdca-ist", data, some), parameters),
    }
    return speed_rows("Steps", features, runs, {peer: each[features] for peer, each in _TARGETS.items()})


def speed_rows(what: str, features: int, runs: dict[str, Run], targets: dict[str, float]) -> Iterator[Row]:
    """Check that each peer's run gives the weights of the run called "ours", and compare their speeds."""
    ours = runs["ours"]()
    assert np.abs(ours).max() < 10, "a cell diverged"
    for run in runs.values():
        np.testing.assert_allclose(run(), ours, rtol=1e-8, atol=1e-12)
    speed = {name: CELLS[features] * STEPS / seconds / 1e6 for name, seconds in cpu_seconds(runs).items()}
    for peer, target in targets.items():
        ratio = speed["ours"] / speed[peer]
        result = f"{ratio:.2f}× ({speed['ours']:.3g} against {speed[peer]:.3g} million)"
        measure = f"{what} per CPU-second at {features} features, against {peer}"
        yield Row(measure, result, f"≥ {target}×", ratio >= target)


def kernels(scratch: Path) -> Iterator[Row]:
    for features in CELLS:
        yield from _compare(features, scratch)
