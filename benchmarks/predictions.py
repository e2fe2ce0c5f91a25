"""`gtdsweep predict` on large files."""

import json
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from benchmarks.measuring import Row, command

# It runs in a process of its own, since a child's peak memory starts at that of its parent.
_WRITE = """
import sys, duckdb
table = duckdb.sql(f'''
    from range({sys.argv[2]}) select lpad(range::text, 9, '0') as id, random() as obs_0, random() as obs_1,
    obs_0 as next_obs_0, obs_1 as next_obs_1, obs_0 as reward, true as terminated
''')
getattr(table, f"write_{sys.argv[1].rpartition('.')[2]}")(sys.argv[1])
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
