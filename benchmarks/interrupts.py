"""Interrupt sweeps at random moments: `python -m benchmarks.interrupts [ROUNDS] [SEED]`.

Rounds take turns between the inline executor and Ray, and one in four starts with nothing compiled. A round
passes if it exits with 130, prints no traceback, marks no cell failed, and resumes to the undisturbed table.
"""

import json
import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import redirect_stderr
from io import StringIO
from pathlib import Path

import pandas as pd

import gtdsweep

SWEEP = {
    "name": "interrupted",
    "steps": 20_000,
    "seeds": 6,
    "holdout_seeds": 2,
    "envs": "random-mdp-small",
    "learners": ["tdc"],
    "grid": {"alpha": [0.001, 0.003, 0.01, 0.03, 0.1, 4], "kappa": [0.01, 0.1, 1]},
}
# Each is an executor, and whether the cache starts empty.
KINDS = [("inline", False), ("ray", False)] * 3 + [("inline", True), ("ray", True)]
# As Python shuts down, the signal itself ends it. A shell reports that as 130 too.
INTERRUPTED = (130, -signal.SIGINT)


def start(folder: Path, executor: str, is_cold: bool) -> subprocess.Popen[str]:
    """Submit the sweep in a process group of its own, as a shell does."""
    folder.mkdir()
    (folder / "sweep.yaml").write_text(json.dumps(SWEEP))
    flags = ["--store=store", "--cells-per-task=6", f"--executor={executor}"]
    return subprocess.Popen(
        [sys.executable, "-m", "gtdsweep", "submit", "sweep.yaml", *flags],
        cwd=folder, env=os.environ | ({"GTDSWEEP_CACHE": str(folder / "cache")} if is_cold else {}),
        stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, start_new_session=True,
    )  # fmt: skip


def python_start_seconds() -> float:
    """An interrupt before the program's first line is Python's to answer, so none is sent that early."""
    started = time.monotonic()
    subprocess.run([sys.executable, "-c", "import runpy, gtdsweep.__main__"], check=True)
    return 2 * (time.monotonic() - started)


def undisturbed_seconds(folder: Path, executor: str, is_cold: bool) -> float:
    process, started = start(folder, executor, is_cold), time.monotonic()
    errors = process.communicate()[1]
    if process.returncode:
        raise SystemExit(f"An undisturbed sweep failed:\n{errors}")
    return time.monotonic() - started


def interrupt(process: subprocess.Popen[str], delay: float) -> tuple[str, float] | None:
    """Return what the process said and how long it took to end, or None if it finished first."""
    try:
        process.communicate(timeout=delay)
        return None
    except subprocess.TimeoutExpired:
        os.killpg(process.pid, signal.SIGINT)
    sent = time.monotonic()
    try:
        errors = process.communicate(timeout=60)[1]
    except subprocess.TimeoutExpired:
        process.kill()
        errors = process.communicate()[1]
    return errors, time.monotonic() - sent


def faults(code: int, errors: str, store: Path, expected: list[pd.DataFrame]) -> list[str]:
    found = [] if code in INTERRUPTED else [f"exit {code}"]
    errors = errors.replace("Warning: Winners at an edge", "")  # an undisturbed sweep ends with this too
    found += [f"printed {word!r}" for word in ("Traceback", "Error", "Warning") if word in errors]
    with redirect_stderr(StringIO()):
        if any(store.glob("sweeps/*/sweep.json")) and gtdsweep.load(SWEEP["name"], store).status()["failed"]:
            found.append("marked cells failed")
        gtdsweep.submit(SWEEP, store, executor="inline", track="none")
    if not all(table.equals(right) for table, right in zip(tables(store), expected, strict=True)):
        found.append("resumed to another table")
    return found


def tables(store: Path) -> list[pd.DataFrame]:
    results = gtdsweep.load(SWEEP["name"], store)
    return [results.cells(), results.best(), results.curves()]


def main(scratch: Path, rounds: int = 200, seed: int = 0) -> int:
    undisturbed_seconds(scratch / "first", "inline", False)  # it fills the cache
    expected = tables(scratch / "first" / "store")
    seconds = {kind: undisturbed_seconds(scratch / str(kind), *kind) for kind in dict.fromkeys(KINDS)}
    moments, verdicts, slowest = random.Random(seed), Counter[str](), 0.0
    earliest = python_start_seconds()
    for number in range(rounds):
        kind, ended = KINDS[number % len(KINDS)], None
        while not ended:
            folder = Path(tempfile.mkdtemp(dir=scratch), "round")
            delay = moments.uniform(earliest, seconds[kind])
            ended = interrupt(process := start(folder, *kind), delay)
        errors, wait = ended
        verdict = ", ".join(faults(process.returncode, errors, folder / "store", expected)) or "passed"
        verdicts[verdict] += 1
        slowest = max(slowest, wait)
        name = f"{kind[0]}, cold" if kind[1] else kind[0]
        print(f"{number + 1}: {name}, at {delay:.2f} s, ended {wait:.2f} s later: {verdict}", flush=True)
        if verdict != "passed":
            print(errors)
    print(f"{verdicts['passed']} of {rounds} passed. The slowest took {slowest:.1f} s to end.")
    return int(verdicts["passed"] < rounds)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        sys.exit(main(Path(temporary), *map(int, sys.argv[1:])))
