"""Small sweeps to take value functions from."""

import numpy as np
import pandas as pd

from gtdsweep import submit


def chain_log():
    """Every episode visits 0, 1 and 2, and each step pays 1. At γ = ½ the values are 1.75, 1.5 and 1."""
    states = np.resize([0, 1, 2], 90)
    return pd.DataFrame(
        {"obs_0": states, "next_obs_0": (states + 1) % 3, "reward": 1, "terminated": states == 2}
    )


def swept(folder, envs, learners, **others):
    sweep = {
        "name": "sweep",
        "steps": 300,
        "checkpoints": 1,
        "seeds": 2,
        "holdout_seeds": 0,
        "envs": envs,
        "learners": learners,
    }
    return submit(sweep | others, folder / "store", executor="inline", track="none")
