"""The usual way: Ray Tune with its MLflow callback, and a NumPy trial for each cell.

Run as a script on a folder that holds `cells.json`. It writes their scores beside it.
"""

import json
import os
import sys
from pathlib import Path
from typing import Any

import numpy as np


def trial(cell: dict[str, Any], problem: Any, steps: int) -> dict[str, float]:
    data, gamma = problem.sample(steps, cell["seed"]), problem.gamma
    alpha0, kappa, eta, nu = (cell[name] for name in ("alpha", "kappa", "eta", "nu"))
    y, z, w = np.zeros((3, problem.n_features))
    errors, limit = [], problem.divergence_limit
    with np.errstate(all="ignore"):
        for k, (phi, reward, next_phi) in enumerate(
            zip(data.features, data.rewards, data.next_features, strict=True)
        ):
            alpha = alpha0 / (1 + nu * k**0.5)
            theta = (1 - nu) * y + nu * z
            delta, guess = reward + gamma * (theta @ next_phi) - theta @ phi, w @ phi
            moved = theta + alpha * delta * phi - alpha * gamma * guess * next_phi
            y = np.sign(moved) * np.maximum(np.abs(moved) - alpha * eta, 0)
            z = z - nu * (theta - y)
            w = w + kappa * alpha * (delta - guess) * phi
            if (k + 1) % (steps // 50) == 0:
                if not np.abs(y).max() <= limit:
                    return {"final": np.inf, "auc": np.inf}
                errors.append(problem.error("rmspbe", y))
    return {"final": float(errors[-1]), "auc": float(np.mean(errors))}


def main(folder: Path) -> None:
    os.environ |= {"RAY_USAGE_STATS_ENABLED": "0", "MLFLOW_DISABLE_TELEMETRY": "true"}
    os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"  # loopback only
    import ray
    from ray import tune
    from ray.air.integrations.mlflow import MLflowLoggerCallback

    import gtdsweep

    cells = json.loads((folder / "cells.json").read_text())
    problem = gtdsweep.make_problem("random-mdp-small", noise_features=10)
    ray.init(address="local", include_dashboard=False)
    tracking = MLflowLoggerCallback(tracking_uri=f"sqlite:///{folder / 'tune.db'}", experiment_name="tune")
    results = tune.Tuner(
        tune.with_parameters(lambda config, problem: trial(config["cell"], problem, 2000), problem=problem),
        param_space={"cell": tune.grid_search(cells)},
        tune_config=tune.TuneConfig(reuse_actors=True),
        run_config=tune.RunConfig(storage_path=str(folder / "tune"), callbacks=[tracking], verbose=0),
    ).fit()
    ray.shutdown()
    scores = [
        result.config["cell"] | {by: result.metrics[by] for by in ("final", "auc")} for result in results
    ]
    (folder / "scores.json").write_text(json.dumps(scores))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
