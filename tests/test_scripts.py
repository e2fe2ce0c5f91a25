"""The benchmarks and the studies take too long to run here in full."""

import ast
import importlib
import re
from concurrent.futures import BrokenExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import gtdsweep

ROOT = Path(__file__).parents[1]
BENCHMARKS = [f"benchmarks.{path.stem}" for path in sorted((ROOT / "benchmarks").glob("[!_]*.py"))]


@pytest.fixture(autouse=True)
def in_the_checkout(monkeypatch):
    monkeypatch.syspath_prepend(ROOT)


@pytest.mark.parametrize("module", [*BENCHMARKS, "sweeps.meyer2021.claims", "sweeps.ghiassian2021.claims"])
def test_every_name_that_it_imports_exists(module):
    assert importlib.import_module(module).__name__ == module


def test_the_studies_import_only_what_the_manual_shows():
    manual = "\n".join(path.read_text() for path in (ROOT / "docs").glob("*.md"))
    nodes = (
        node for path in (ROOT / "sweeps").rglob("*.py") for node in ast.walk(ast.parse(path.read_text()))
    )
    modules = {
        node.module for node in nodes if isinstance(node, ast.ImportFrom) and "gtdsweep." in node.module
    }
    assert modules and [module for module in modules if module not in manual] == []


@pytest.mark.parametrize("file", sorted(ROOT.glob("sweeps/*20??/*.yaml")), ids=lambda path: path.stem)
def test_a_studys_file_is_a_plain_sweep(file):
    from gtdsweep.sweep.reader import read_sweep

    assert read_sweep(file, solve=False)[0].name == f"{file.parent.name}-{file.stem}"


@pytest.mark.parametrize(
    ("supporting", "verdict"),
    [
        ((3, 4), "holds"),
        ((2, 4), "partly"),
        ((0, 1), "partly"),
        ((0, 4), "partly"),
        ((0, 0), "not reproduced"),
    ],
)
def test_a_verdict_follows_the_stated_rule(supporting, verdict):
    from sweeps import verdicts

    tests = [verdicts.Test("", np.arange(4) < count) for count in supporting]
    assert verdicts.Claim("", tests).verdict == verdict


def test_an_error_is_lower_only_beyond_noise_or_beside_a_divergence():
    from sweeps.verdicts import is_lower

    errors = pd.Series([1.0, 5.0, 9.0])
    others = ([2, 6.1, 9.9], [2, 5.1, 12], [1, 1, np.inf], [0, 4, 8])
    assert [is_lower(errors, pd.Series(each)) for each in others] == [True, False, True, False]


def test_a_sweep_that_cannot_be_tracked_is_a_warning_and_the_next_is_tracked(tmp_path, capsys):
    from sweeps.__main__ import background_tracking

    sweep = {
        "name": "sound",
        "steps": 10,
        "seeds": 2,
        "envs": "boyan",
        "learners": "td",
        "grid": {"alpha": 0.1},
    }
    gtdsweep.submit(sweep, tmp_path, executor="inline", engine="numpy", track="none")
    with background_tracking(str(tmp_path)) as track:
        track("absent")
        track("sound")
    notices = capsys.readouterr().err
    assert "Warning: absent" in notices and "runs, at level best, for sound" in notices


def test_a_helper_process_that_dies_is_an_error_and_not_an_endless_wait(tmp_path, monkeypatch):
    from sweeps.pages import write_pages

    (tmp_path / "dying.py").write_text("import os\nFIGURES = {}\ndef findings(study): os._exit(1)\n")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(BrokenExecutor):
        write_pages(importlib.import_module("dying"), {}, tmp_path)


def test_one_paper_runs_alone_and_a_finished_store_runs_no_cell(tmp_path, monkeypatch, capsys):
    """With so few steps nothing learns Baird's star, so the page must not say that the claim holds."""
    from sweeps.__main__ import main

    submit = gtdsweep.submit
    shorter = {"seeds": 3, "grid.alpha": [2**-8, 2**-6, 2**-5, 2**-4]}
    shorter |= {f"envs.{entry}.checkpoints": [1, 9] for entry in range(3)}
    quick = {"set": shorter, "executor": "inline", "engine": "numpy", "track": "none"}
    monkeypatch.setattr(gtdsweep, "submit", lambda file, store, **_: submit(file, store, **quick))
    monkeypatch.setattr("sys.argv", ["sweeps", "ghiassian2020", f"--store={tmp_path}", f"--docs={tmp_path}"])
    main()
    page = (tmp_path / "ghiassian2020.md").read_text()
    assert "of it | 0 of" in page and re.search(r"diverges \| \*\*(partly|not reproduced)\*\*", page)
    assert all((tmp_path / image).exists() for image in re.findall(r"\((images/.+?)\)", page))
    assert "Standard errors apart" in (tmp_path / "ghiassian2020.html").read_text()
    assert capsys.readouterr().err.count(" runs, at level best") == 2
    main()
    notices = capsys.readouterr().err
    assert notices.count("MLflow is up to date") == 2
    assert notices.count("cells are already stored") == 2 and "reruns" not in notices
    assert (tmp_path / "ghiassian2020.md").read_text() == page
