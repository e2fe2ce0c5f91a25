import subprocess

import pytest
from support.commands import GTDSWEEP
from support.on_ray import write_project

import gtdsweep

# TD, with a hook that runs in workers alone. Its side effects show the tests what a worker does.
SPY = """\
import os, signal, sys, time, uuid
from contextlib import suppress
from functools import cache
from pathlib import Path
import ray
from threadpoolctl import threadpool_info
from gtdsweep.learners import Learner, Update

HERE = Path(__file__).parent

@cache
def copy():
    return uuid.uuid4().hex

@cache
def turn(task):
    # Counts tasks from 1. It lists no folder, since what a rule reads is part of its cells' identity.
    for number in range(1, 1000):
        with suppress(FileExistsError):
            os.mkdir(HERE / f"turn-{{number}}")
            return number

def rule(s):
    if "default_worker" in sys.argv[0]:
        task, alpha = ray.get_runtime_context().get_task_id(), s.alpha.rows.item()
        threads = max(pool["num_threads"] for pool in threadpool_info())
        (HERE / "seen" / task).write_text(f"{{os.getpid()}} {{copy()}} {{threads}}")
        {hook}
    return Update(s.delta * s.e)

SPY = Learner("spy", rule)
"""
SPY_SWEEP = (
    "{steps: 2, seeds: 4, holdout_seeds: 0, envs: baird, learners: './spy.py:SPY', grid: {alpha: [1, 2, 3]}}"
)


@pytest.fixture(scope="session")
def project(tmp_path_factory):
    """A user's sweep file. Its results from the inline executor are in `inline`, beside it."""
    sweep = write_project(tmp_path_factory.mktemp("project"))
    gtdsweep.submit(sweep, sweep.with_name("inline"), executor="inline", track="none")
    return sweep


@pytest.fixture
def spy(tmp_path):
    """Start a submit of 12 cells, a task each, in a process group of its own, as a shell does."""
    processes = []

    def start(hook, *flags, **options):
        (tmp_path / "seen").mkdir(exist_ok=True)
        (tmp_path / "spy.py").write_text(SPY.format(hook=hook))
        (tmp_path / "spy.yaml").write_text(SPY_SWEEP)
        command = [
            "submit",
            "spy.yaml",
            "--engine=numpy",
            "--cells-per-task=1",
            "--track=none",
            "--store=store",
        ]
        processes.append(
            subprocess.Popen(
                [*GTDSWEEP, *command, *flags], cwd=tmp_path, text=True, start_new_session=True,
                stdout=subprocess.PIPE, stderr=subprocess.PIPE, **options,
            )
        )  # fmt: skip
        return processes[-1]

    yield start
    for process in processes:
        process.kill()
        process.wait()
