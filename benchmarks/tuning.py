"""What the searches save and what they miss, and how the work grows with instances and groups."""

import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tempfile import mkdtemp
from typing import Any
from unittest.mock import patch

import gtdsweep
from benchmarks.measuring import FULL_GRID, Row, cpu_seconds
from gtdsweep.results import Results
from gtdsweep.run.executors import inline

_INSTANCES = (0, 11, 12, 13)  # the full grid's own, and three that played no part in choosing halving's rule
_WIDENED = [
    {"envs": "random-mdp-small", "noise": {"features": 10}, "metrics": "rmspbe"},
    {"envs": "collision", "metrics": "rmsve", "select": {"by": "area"}},
    {"envs": "boyan", "metrics": "rmsve"},
]
_OFF = {8: "8 times too large", 1 / 64: "64 times too small"}


def _submit(scratch: Path, sweep: Any, **changes: Any) -> Results:
    return gtdsweep.submit(sweep, mkdtemp(dir=scratch), set=changes, executor="inline", track="none")


def _with_learning_time(scratch: Path, changes: dict[str, Any]) -> tuple[Results, float]:
    """Learning time is the CPU time of the tasks: sampling, learning and scoring."""
    attempt, spent = inline.attempt, []

    def timed(task: Any) -> Any:
        started = time.process_time()
        outcome = attempt(task)
        spent.append(time.process_time() - started)
        return outcome

    with patch.object(inline, "attempt", timed):
        return _submit(scratch, FULL_GRID, **changes), sum(spent)


def halving(scratch: Path) -> Iterator[Row]:
    _submit(scratch, FULL_GRID, steps=10, seeds=1)  # compiles
    for instance in _INSTANCES:
        changes = {"envs": {"name": "random-mdp-small", "instance": instance}}
        (whole, slow), (halved, fast) = (
            _with_learning_time(scratch, changes | {"search.halving": on}) for on in (False, True)
        )
        cells = whole.status()["done"] / halved.status()["done"]
        loss = halved.best()["score"][0] / whole.best()["score"][0] - 1
        yield Row(
            f"Halving on the full grid, instance {instance}: its cells, learning time and winner's score",
            f"1/{cells:.1f}, 1/{slow / fast:.1f}, {loss:+.2%}",
            "1/6, 1/5, +3%",
            cells >= 6 and slow >= 5 * fast and loss <= 0.03,
        )


def widening(scratch: Path) -> Iterator[Row]:
    """Each start has three powers of 2 for α, whose middle one is off the wide grid's best by a factor."""
    wide = {"alpha": {"base": 2, "from": -16, "to": 1}, "kappa": {"base": 4, "from": -6, "to": 5}}
    starts = {"κ as in the wide grid": wide["kappa"], "κ from [0.25, 1, 4] too": [0.25, 1, 4]}
    losses: dict[tuple[str, float], list[float]] = {
        (start, factor): [] for start in starts for factor in _OFF
    }
    for problem in _WIDENED:
        sweep = {"steps": 2000, "seeds": 20, "holdout_seeds": 0, "learners": ["td", "tdc", "gtd2"], **problem}
        for best in _submit(scratch, sweep | {"grid": wide}).best().itertuples():
            for (start, factor), found in losses.items():
                entry = {"name": best.learner, "alpha": [best.alpha * factor * each for each in (0.5, 1, 2)]}
                entry |= {} if best.learner == "td" else {"kappa": starts[start]}
                widened = _submit(scratch, sweep | {"learners": entry, "search": {"widen": True}})
                found.append(widened.best()["score"][0] / best.score - 1)
    for (start, factor), found in losses.items():
        within = sum(loss <= 0.05 for loss in found)
        yield Row(
            f"Widening from an α {_OFF[factor]}, with {start}, against a wide grid's best score",
            f"{within} of {len(found)} within 5%, the worst {max(found):+.1%}",
            "+5%",
            within == len(found),
        )


def instances(scratch: Path) -> Iterator[Row]:
    sweep = {"steps": 20_000, "seeds": 50, "learners": "tdc", "metrics": "rmsve"}
    sweep["grid"] = {"alpha": {"base": 2, "from": -12, "to": -1}, "kappa": {"base": 4, "from": -2, "to": 2}}
    for steps in (2000, 20_000):
        envs = {"one": {"name": "collision"}, "each": {"name": "collision", "instance": {"per": "seed"}}}
        times = cpu_seconds(
            {k: partial(_submit, scratch, sweep, envs=v, steps=steps) for k, v in envs.items()}, 3
        )
        ratio = times["each"] / times["one"]
        yield Row(
            f"An instance of Collision for each of 50 seeds, against one for all, at {steps:,} steps",
            f"{ratio:.2f}× ({times['each']:.2f} s against {times['one']:.2f} s)",
            "≤ 2×",
            ratio <= 2,
        )


def groups(scratch: Path) -> Iterator[Row]:
    sweep = {"steps": 10, "seeds": 2, "checkpoints": 1, "learners": "td", "grid": {"alpha": [0.01, 0.1]}}
    stores = {
        count: _submit(scratch, sweep, envs={"name": "collision", "instance": {"from": 1, "to": count}}).store
        for count in (100, 1000)
    }
    times = cpu_seconds(
        {n: lambda store=store: gtdsweep.load("sweep", store).best() for n, store in stores.items()}, 3
    )
    ratio = times[1000] / times[100]
    result = f"{ratio:.1f}× ({times[1000]:.2f} s against {times[100]:.2f} s)"
    yield Row("`best` on 1,000 groups, against 100, start-up aside", result, "≤ 12×", ratio <= 12)
