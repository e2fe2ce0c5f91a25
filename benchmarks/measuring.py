"""Clocks, and the rows of the printed table."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

FULL_GRID = Path(__file__).parents[1] / "sweeps" / "full-grid.yaml"


class Row(NamedTuple):
    measure: str
    result: str
    target: str = ""
    met: bool | None = None


def under(measure: str, seconds: float, limit: float) -> Row:
    return Row(measure, f"{seconds:.2f} s", f"< {limit} s", seconds < limit)


class Usage(NamedTuple):
    seconds: float
    megabytes: float  # the peak of the largest process
    output: str


def cpu_seconds(work: Mapping[str, Callable[[], object]], rounds: int = 5) -> dict[str, float]:
    """Each one's least CPU time, over all threads. They take turns, so that a busy spell slows all alike."""
    least = dict.fromkeys(work, float("inf"))
    for _ in range(rounds):
        for name, run in work.items():
            started = time.process_time()
            run()
            least[name] = min(least[name], time.process_time() - started)
    return least


def command(*arguments: object) -> Usage:
    """Run `gtdsweep` as a user does."""
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as notices:
        started = time.perf_counter()
        line = [sys.executable, "-m", "gtdsweep", *map(str, arguments)]
        _, status, usage = os.wait4(subprocess.Popen(line, stdout=output, stderr=notices).pid, 0)
        seconds = time.perf_counter() - started
        output.seek(0)
        notices.seek(0)
        if status:
            raise SystemExit(f"{line} failed:\n{notices.read()}")
        return Usage(seconds, usage.ru_maxrss / 1024, output.read())


def table(*arguments: object) -> list[dict[str, Any]]:
    return json.loads(command(*arguments, "--format", "json").output)
