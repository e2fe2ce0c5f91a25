"""How often held-out intervals hold the truth, over fresh draws of a simulator's test states."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import gtdsweep
from benchmarks import worlds
from benchmarks.measuring import Row

WORLDS = {"Walk": "one-hot", "Hand": "one-hot", "Drift": f"{worlds.__file__}:bends", "Shift": "one-hot"}
_SWEEP = {
    "name": "coverage",
    "seeds": 2,
    "holdout_seeds": 10,
    "checkpoints": 1,
    "learners": [
        {"name": "td", "label": "slow", "alpha": 0.01},
        {"name": "td", "label": "fast", "alpha": 0.04},
    ],
}


class Coverage(NamedTuple):
    held_out: float  # the share of intervals that hold the truth
    width: float  # their mean, divided by the least that would hold it as often as it should
    difference: float
    exact_score: float  # the mean over draws of the true values' score, where the features can give them


def coverage(folder: Path, name: str, draws: int, steps: int = 2000, **options: Any) -> Coverage:
    """The truth is the mean, over all the draws' held-out seeds, of their weights' exact error."""
    world, held_out, differences, errors, exact = getattr(worlds, name), [], [], [], []
    options |= {"id": f"{worlds.__file__}:{name}", "gamma": worlds.GAMMA, "features": WORLDS[name]}
    for draw in range(draws):
        env = options | {"kwargs": {"draw": draw}}
        sweep = _SWEEP | {"steps": steps, "envs": {"name": "gymnasium", **env}}
        results: Any = gtdsweep.submit(sweep, folder / f"{name}-{draw}", executor="inline", track="none")
        held_out.append(results.best()[["holdout", "holdout_low", "holdout_high"]].to_numpy())
        differences.append(results.compare()[["difference_low", "difference_high"]].to_numpy()[0])
        problem = results._stored.registry.problem(results._stored.sweep.groups[0].problem)
        theta = results.weights(holdout=True)["weight"].to_numpy().reshape(2, -1, problem.n_features)
        predictions = (problem.features(world.points) @ theta.reshape(-1, problem.n_features).T).T
        errors.append(np.sqrt((predictions - world.values) ** 2 @ world.visits).reshape(2, -1))
        exact.append(problem.error("rmsve", world.values) if WORLDS[name] == "one-hot" else np.nan)
    truth, (means, lows, highs) = np.mean(errors, axis=(0, 2)), np.moveaxis(held_out, -1, 0)
    gap, (below, above) = truth[1] - truth[0], np.transpose(differences)
    return Coverage(
        held_out=((lows <= truth) & (truth <= highs)).mean(axis=0).min(),
        width=((highs - lows).mean(axis=0) / (2 * np.quantile(abs(means - truth), 0.95, axis=0))).max(),
        difference=((below <= gap) & (gap <= above)).mean(),
        exact_score=float(np.mean(exact)),
    )


def intervals(scratch: Path) -> Iterator[Row]:
    for name in WORLDS:
        found = coverage(scratch, name, draws=100)
        yield Row(
            f"{name}: held-out intervals that hold", f"{found.held_out:.0%}", "≥ 90%", found.held_out >= 0.9
        )
        yield Row(f"{name}: their width, against the need", f"{found.width:.2f}×", "≤ 2×", found.width <= 2)
        yield Row(
            f"{name}: differences that hold", f"{found.difference:.0%}", "≥ 90%", found.difference >= 0.9
        )
        yield Row(f"{name}: the exact values' score", f"{found.exact_score:.3f}")
