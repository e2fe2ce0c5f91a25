"""Batch and matrix learners: what a grid of η costs, and how near `--dry-run` comes to their time.

Sweeps are submitted in this process, so that starting up does not hide the difference.
"""

import io
import tempfile
from collections.abc import Iterator
from contextlib import redirect_stderr
from functools import partial
from pathlib import Path
from typing import Any

import gtdsweep
from benchmarks.measuring import Row, cpu_seconds

_ETAS = [0.001 * 1.25**i for i in range(30)]
_ETA, _ALPHA, _DRIFT = {"eta": _ETAS[::6]}, {"alpha": [0.003, 0.01]}, {"drift": [0, 0.001, 0.01]}
# Features, seeds and a grid, which give each sweep a few seconds of work.
_ESTIMATED: dict[str, tuple[int, int, dict[str, Any]]] = {
    "lars-td": (100, 3, _ETA),
    "l1-pbr": (20, 8, _ETA | {"lambda": [0, 0.5]}),
    "l21-lstd": (200, 1, _ETA),
    "l22-lstd": (200, 2, {"ridge": [0, 0.1], "outer_ridge": [0, 0.1, 1]}),
    "dantzig-lstd": (50, 3, _ETA),
    "omp-td": (150, 5, _ETA),
    "omp-brm": (30, 30, _ETA),
    "brm": (400, 6, {}),
    "atd": (50, 2, _ALPHA | {"max_rank": 20}),
    "fpkf": (100, 2, _ALPHA | {"lambda": [0, 0.5]}),
    "ktd": (10, 6, _DRIFT),
    "gptd": (200, 1, _DRIFT),
}
_MORE_SEEDS = 1000


def _submit(scratch: Path, learner: str, features: int, seeds: int, grid: object, **flags: Any) -> Any:
    sweep = {"name": "batch", "steps": 2000, "checkpoints": 20, "seeds": seeds, "holdout_seeds": 0}
    sweep |= {"envs": "random-mdp-small", "noise": {"features": features - 10}}
    sweep |= {"learners": learner, "grid": grid}
    with redirect_stderr(io.StringIO()):
        return gtdsweep.submit(sweep, tempfile.mkdtemp(dir=scratch), executor="inline", track="none", **flags)


def paths(scratch: Path) -> Iterator[Row]:
    """Both grids have the same two ends."""
    for learner in ("lars-td", "omp-td"):
        run = partial(_submit, scratch, learner, 100, 3)
        grids = {"30": _ETAS, "2": _ETAS[::29]}
        many, two = cpu_seconds({name: partial(run, {"eta": x}) for name, x in grids.items()}, 2).values()
        result = f"{many / two:.2f}× ({many:.2f} s against {two:.2f} s)"
        yield Row(f"`{learner}`, 30 values of η against 2", result, "< 2.5×", many / two < 2.5)


def estimates(scratch: Path) -> Iterator[Row]:
    """An estimate is in whole seconds and includes starting up, so it is scaled down from far more seeds."""
    for learner, (features, seeds, grid) in _ESTIMATED.items():
        run = partial(_submit, scratch, learner, features)
        rounds = []
        for _ in range(3):
            guess = run(seeds * _MORE_SEEDS, grid, dry_run=True)["seconds"][0] / _MORE_SEEDS
            rounds.append((guess, cpu_seconds({learner: partial(run, seeds, grid)}, rounds=1)[learner]))
        guess, taken = sorted(rounds, key=lambda pair: pair[0] / pair[1])[1]
        measure, result = f"`--dry-run` for `{learner}`, {features} features", f"{guess / taken:.2f}×"
        yield Row(measure, f"{result} its {taken:.1f} s", "0.5× to 2×", 0.5 <= guess / taken <= 2)
