"""A reader follows the report's own instructions in an empty folder."""

import json
import re
import shlex
import shutil
import sys

import pytest
from support.commands import invoke
from support.logs import walk_frame
from support.reports import QUICK, Report, listings
from support.sweeps import assert_same_tables, submit

from gtdsweep import load

FLAGS = ["--executor", "inline", "--engine", "numpy", "--track", "none"]
RULE = "from gtdsweep.learners import *\nMINE = Learner('mine', lambda s: Update({} * s.delta * s.e))\n"
TABLES = ("best", "leaderboard", "compare", "sensitivity")


def follow(page, folder):
    """Return the figures that its commands wrote."""
    text, commands = listings(page)
    (folder / re.search(r"in an empty folder as (\S+)\. ", page.read_text())[1]).write_text(text)
    for program, *words in map(shlex.split, commands.splitlines()):
        assert program == "gtdsweep"
        invoke(*words, *FLAGS * (words[0] == "submit"), cwd=folder)
    return list(folder.glob("*.pdf"))


def test_a_built_in_sweep_that_was_changed_by_flags_and_renamed(tmp_path):
    (home := tmp_path / "home").mkdir(), (empty := tmp_path / "empty").mkdir()
    (home / "my sweep.yaml").write_text(
        "steps: 20\nseeds: 2\nenvs: boyan\nlearners: [td, tdc]\ngrid: {alpha: 0.5}\n"
    )
    invoke("submit", "my sweep.yaml", "--set", "grid.alpha=[0.01, 0.1]", *FLAGS, cwd=home)
    invoke("rename", "--store-only", "--", "my sweep", name := "-it's", cwd=home)
    (results := load(name, home / "gtdsweep-results")).report(page := tmp_path / "page.html")
    assert len(follow(page, empty)) == page.read_text().count('<div class="pages">') > 3
    assert_same_tables(load(name, empty / "gtdsweep-results"), results, ("cells", *TABLES))
    assert "also needs" not in page.read_text()


def test_a_sweep_with_rules_and_a_log_from_anywhere_whose_files_are_gone(tmp_path, monkeypatch):
    monkeypatch.setattr("gtdsweep.report.page.reported_figures", lambda sweep: [("bars", {})])
    home, empty = tmp_path / "ada's secret/project", tmp_path / "empty"
    files = {"./rules/mine.py": home / "rules/mine.py", "./mine.py": home.parent / "mine.py"}
    files |= {"./1/mine.py": home.parent / "old/mine.py", "./log.csv": home.parent / "data/log.csv"}
    for factor, path in enumerate(files.values(), start=1):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(walk_frame().to_csv(index=False) if path.suffix == ".csv" else RULE.format(factor))
    (home / "s.yaml").write_text(
        f"# as in {home}/notes.txt\nsteps: 20\nseeds: 2\ngrid: {{alpha: [0.01, 0.1]}}\n"
        f'envs: {{name: "{files["./log.csv"]}", gamma: 0.9}}\nlearners:\n- ./rules/mine.py:MINE\n'
        '- {name: "../mine.py:MINE", label: b}\n- {name: "../old/mine.py:MINE", label: c}\n'
    )
    invoke("submit", home / "s.yaml", *FLAGS, "--store", store := tmp_path / "store")
    invoke("rename", "s", "t", "--store", store, "--store-only")
    for place, path in files.items():
        (empty / place).parent.mkdir(parents=True, exist_ok=True)
        shutil.move(path, empty / place)
    (results := load("t", store)).report(page := tmp_path / "page.html")
    assert "does not hold: ./log.csv, ./rules/mine.py, ./mine.py and ./1/mine.py. " in page.read_text()
    assert "secret" not in page.read_text() and tmp_path.name not in page.read_text()
    assert len(follow(page, empty)) == 1
    again, report = load("t", empty / "gtdsweep-results"), Report(results)
    shown = [report.parts[each][0].frame for each in ("Winners", "Comparison", "Sensitivity")]
    for table, frame in zip(TABLES, [shown[0], report.opening[1].frame, *shown[1:]], strict=True):
        assert getattr(again, table)().equals(frame)


@pytest.mark.parametrize("start", ["", "../elsewhere/"])
def test_a_policy_file_is_named_and_a_password_is_not(tmp_path, monkeypatch, start):
    (home := tmp_path / "home").mkdir(), (tmp_path / "elsewhere").mkdir()
    monkeypatch.chdir(home)
    (home / f"{start}lake.py").write_text(
        "import gymnasium\ndef policy(state):\n    return [0.1, 0.4, 0.4, 0.1]\n"
        "def make(password):\n    return gymnasium.make('FrozenLake-v1')\n"
    )
    (home / f"{start}policy.py").write_text((home / f"{start}lake.py").read_text())
    env = {"name": "gymnasium", "id": f"./{start}lake.py:make", "target": f"./{start}policy.py:policy"}
    env |= {"gamma": 0.9, "kwargs": {"password": "hunter2"}}
    results = submit(tmp_path, **QUICK, envs=env, learners="td", grid={"alpha": 0.1})
    results.report(page := tmp_path / "page.html")
    assert "does not hold: ./lake.py and ./policy.py. " in (text := page.read_text())
    assert "Fill in each password" in text and "hunter2" not in text and "elsewhere" not in text


def test_the_modules_that_a_rule_imports_are_named_and_are_enough(tmp_path, monkeypatch):
    monkeypatch.setattr("gtdsweep.report.page.reported_figures", lambda sweep: [])
    files = {"mine.py": "import math, halves\n" + RULE.format("halves.HALF"), "unused.py": ""}
    files |= {"halves.py": "from parts.one import ONE\nHALF = ONE / 2\n", "parts/two.py": "import base\n"}
    files |= {"parts/one.py": "from . import two\nONE = 1\ndef later():\n    import late\n", "base.py": ""}
    files |= {"late.py": ""}
    for folder in (home := tmp_path / "home", empty := tmp_path / "empty"):
        (folder / "parts").mkdir(parents=True)
        for name in files.keys() - ({"unused.py"} if folder == empty else set()):
            (folder / name).write_text(files[name])
    keys = QUICK | {"envs": "boyan", "learners": f"{home}/mine.py:MINE", "grid": {"alpha": 0.01}}
    (results := submit(tmp_path, **keys)).report(page := tmp_path / "page.html")
    needs = "Beside mine.py put what it imports: base.py, halves.py, late.py and parts/. "
    assert needs in page.read_text()
    follow(page, empty)
    assert_same_tables(load("small", empty / "gtdsweep-results"), results, ("best",))
    (home / "mine.py").unlink()
    assert needs in Report(results).text
    stored = json.loads((path := results._stored.record.folder / "sweep.json").read_text())
    del stored["sweep"]["imports"]  # as releases wrote it
    path.write_text(json.dumps(stored))
    assert "Beside mine.py put any modules of the author's" in Report(load("small", tmp_path)).text


@pytest.mark.parametrize("location, neighbour", [("./mine.py",) * 2, ("mine",) * 2, ("rules.mine", "rules")])
def test_a_helper_is_named_however_the_rule_and_its_import_are_written(
    tmp_path, monkeypatch, location, neighbour
):
    monkeypatch.setattr("gtdsweep.report.page.reported_figures", lambda sweep: [])
    monkeypatch.chdir(tmp_path)
    (tmp_path / "rules").mkdir(), (tmp_path / "halves.py").write_text("HALF = 0.5\n")
    either_way = "try:\n    from . import halves\nexcept ImportError:\n    import halves\n"
    for file in ("mine.py", "rules/mine.py"):
        (tmp_path / file).write_text(either_way + RULE.format("halves.HALF"))
    keys = QUICK | {"envs": "boyan", "learners": f"{location}:MINE", "grid": {"alpha": 0.01}}
    text = Report(submit(tmp_path / "store", **keys)).text
    assert f"Beside {neighbour.removeprefix('./')} put what it imports: halves.py. " in text


@pytest.mark.parametrize(
    ("importing", "helper", "needed"),
    [
        ("sys.path.append('.')\nfrom halves import HALF", "halves.py", "halves.py"),
        ("sys.path.append('.')\nfrom parts.halves import HALF", "parts/halves.py", "parts/"),
        ("HALF = importlib.import_module('halves').HALF", "rules/halves.py", "halves.py"),
    ],
)
def test_a_helper_is_named_however_it_is_found(tmp_path, monkeypatch, importing, helper, needed):
    monkeypatch.setattr("gtdsweep.report.page.reported_figures", lambda sweep: [])
    monkeypatch.setattr("sys.path", [*sys.path])
    home, empty = tmp_path / "home", tmp_path / "empty"
    rule = f"import importlib, sys\n{importing}\n{RULE.format('HALF')}"
    files = dict.fromkeys([home / "rules/mine.py", empty / "rules/mine.py"], rule)
    files |= dict.fromkeys([home / helper, empty / "rules" / helper.removeprefix("rules/")], "HALF = 0.5\n")
    for path, text in files.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    monkeypatch.chdir(home)
    keys = QUICK | {"envs": "boyan", "learners": "./rules/mine.py:MINE", "grid": {"alpha": 0.01}}
    (results := submit(tmp_path / "store", **keys)).report(page := tmp_path / "page.html")
    assert f"Beside mine.py put what it imports: {needed}. " in page.read_text()
    (home / helper).unlink()
    follow(page, empty)
    assert_same_tables(load("small", empty / "gtdsweep-results"), results, ("best",))
