"""The package as users install it, run from a folder that has its own `envs` and `learners`."""

import json
import shutil
import site
import subprocess
import sys
from pathlib import Path

import pytest
from support.sweeps import submit, write

CHECKOUT = Path(__file__).parents[2]


def call(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=600, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy_runs_a_sweep_through_ray(tmp_path, source):
    copy, venv, work = tmp_path / "copy", tmp_path / "venv", tmp_path / "work"
    for folder in ("gtdsweep", "envs", "learners"):
        # The repository has no links, like a clone on a system that lacks them.
        unwanted = ["__pycache__"] + ["envs", "learners"] * (source == "git")
        shutil.copytree(
            CHECKOUT / folder, copy / folder, symlinks=True, ignore=shutil.ignore_patterns(*unwanted)
        )
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(CHECKOUT / name, copy)
    if source == "wheel":
        call(sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path, copy)
        target = next(tmp_path.glob("*.whl"))
    else:
        for step in (
            ["init"],
            ["add", "."],
            ["-c", "user.name=test", "-c", "user.email=", "commit", "-m", "Copy"],
        ):
            call("git", *step, cwd=copy)
        target = f"git+{copy.as_uri()}"

    # The new environment borrows this one's libraries, but not its editable gtdsweep.
    call(sys.executable, "-m", "venv", "--without-pip", venv)
    (next(venv.glob("lib/*/site-packages")) / "libraries.pth").write_text(site.getsitepackages()[0])
    options = ("--no-deps", "--no-index", "--no-build-isolation", "--ignore-installed")
    call(venv / "bin/python", "-m", "pip", "install", *options, target)
    shutil.rmtree(copy)

    for folder in ("envs", "learners"):
        (work / folder).mkdir(parents=True)
        (work / folder / "__init__.py").write_text("raise SystemExit('the wrong package')")
    assert call(
        venv / "bin/python", "-c", "import gtdsweep.envs as e; print(e.__file__)", cwd=work
    ).startswith(str(venv))
    flags = ("--track", "none", "--format", "json", "--cpus", "1")
    best = json.loads(call(venv / "bin/gtdsweep", "submit", write(work / "sweep.yaml"), *flags, cwd=work))
    assert [row["holdout"] for row in best] == submit(tmp_path / "inline").best()["holdout"].tolist()
    if source == "wheel":
        call(venv / "bin/gtdsweep", "report", "small", "--output", "report.html", cwd=work)
