"""`gtdsweep predict` on large files."""

import json
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from benchmarks.measuring import Row, command

# It runs in a process of its own, since a child's peak memory starts at that of its parent.
_WRITE = """
import sys, numpy as np, pandas as pd
x, y = np.random.default_rng(0).random((2, count := int(sys.argv[2])))
log = pd.DataFrame({"id": pd.Series(range(count)).astype(str).str.zfill(9), "obs_0": x, "obs_1": y})
log = log.assign(next_obs_0=x, next_obs_1=y, reward=x, terminated=True)
getattr(log, f"to_{sys.argv[1].rpartition('.')[2]}")(sys.argv[1], index=False)
"""


def _written(path: Path, rows: int) -> Path:
    subprocess.run([sys.executable, "-c", _WRITE, path, str(rows)], check=True)
    return path


def predict(scratch: Path, rows: int = 10_000_000) -> Iterator[Row]:
    env = {"name": str(_written(scratch / "log.parquet", 5000)), "gamma": 0.9, "features": "tiles"}
    sweep = {"name": "log", "steps": 5000, "seeds": 2, "envs": env, "learners": "td", "grid": {"alpha": 0.01}}
    (file := scratch / "sweep.yaml").write_text(json.dumps(sweep))
    store = ("--store", scratch / "store")
    command("submit", file, *store, "--executor", "inline", "--track", "none")
    for kind in ("parquet", "csv"):
        files = ("--input", _written(scratch / f"in.{kind}", rows), "--output", scratch / f"out.{kind}")
        used = command("predict", "log", *files, *store)
        result = f"{used.megabytes:.0f} MB, in {used.seconds:.0f} s"
        yield Row(
            f"`predict` on {rows:,} rows of a .{kind} file", result, "< 2,000 MB", used.megabytes < 2000
        )
