"""Saved models, opened by MLflow itself."""

import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
from support.predictions import chain_log, swept

from gtdsweep import InputError, RunError

LSTD = {"name": "lstd", "epsilon": 1e-5}
HELPERS = """
from pathlib import Path
import numpy as np
HERE, TOKEN = Path(__file__).parent, "hunter2-key"
TABLE = np.load(HERE / "table.npy")
def look_up(states): return TABLE[states]
"""
FEATURES = """
import functools, os
import numpy as np, pandas as pd
from scipy import sparse
from packaging.version import Version
import helpers

class Own:
    def __init__(self): self.source, self.text = helpers.HERE / "table.npy", str(helpers.HERE)
    def __call__(self, batch):
        return sparse.csr_array(helpers.look_up(batch[:, 0].astype(int)) * gain())
own = Own()

@functools.cache
def gain(): return Version("2.1").major

@functools.lru_cache
def load(name): return np.load(name)

class Lazy:
    table = None
    @functools.cached_property
    def gain(self): return np.load("table.npy").sum()
    def __call__(self, batch):
        if self.table is None: self.table = np.load(helpers.HERE / "table.npy")
        return self.table[batch[:, 0].astype(int)] @ np.linalg.inv(load("table.npy")) * self.gain
lazy = Lazy()

LOG = pd.read_csv("log.csv")
def leaks(batch): return batch - LOG["obs_0"].mean()
def waits(batch): return batch + (load("table.npy").sum() * 0 if (batch[:, 0] == 2).any() else 0)
def reads(batch): return np.load(helpers.HERE / "table.npy")[batch[:, 0].astype(int)]
def asks(batch): return batch * float(os.environ["GAIN"])
def spells(batch): return getattr(helpers, "table".upper())[batch[:, 0].astype(int)]
"""
PROGRAM = """
import json, sys
sys.modules["gtdsweep"] = None
import mlflow.pyfunc, numpy as np, pandas as pd
frame = pd.DataFrame({"note": "x", "obs_kind": ["/usr/bin", "a", "/usr/bin"], "obs_0": [0, 1, 2]})
inputs = frame, frame.astype({"obs_0": "f4"}), frame.to_dict("list"), frame.to_dict("records")
inputs += (np.array([[0, 0], [1, 1], [2, 0]]),)
models = [mlflow.pyfunc.load_model(folder) for folder in sys.argv[1:]]
print(json.dumps([model.predict(each).tolist() for model in models for each in inputs]))
"""


@pytest.fixture
def project(tmp_path, monkeypatch):
    (folder := tmp_path / "private-project").mkdir()
    monkeypatch.chdir(folder)
    kinds = np.resize(["/usr/bin", "a", "/usr/bin"], 91)
    chain_log().assign(obs_kind=kinds[:-1], next_obs_kind=kinds[1:]).to_csv("log.csv", index=False)
    np.save("table.npy", np.tri(3))
    (folder / "helpers.py").write_text(HELPERS)
    (folder / "features.py").write_text(FEATURES)
    return folder


def test_a_model_needs_neither_the_users_files_nor_gtdsweep(project, tmp_path, monkeypatch):
    kinds = ["./features.py:own", "./features.py:lazy", "tiles", "fourier"]
    env = {"name": "./log.csv", "gamma": 0.5, "features": kinds}
    results, expected = swept(project, env, LSTD, noise={"normalize": True}), []
    folders = [tmp_path / "models" / str(index) for index in range(4)]
    for features, folder in zip(kinds, folders, strict=True):
        (value := results.value_function(features=features)).save(folder)
        expected += [value([[0, 0], [1, 1], [2, 0]]).tolist()] * 5
    np.testing.assert_allclose(expected, [[1.75, 1.5, 1]] * 20, atol=1e-5)
    held = b"".join(path.read_bytes() for path in (tmp_path / "models").rglob("*") if path.is_file())
    assert [text for text in ("private-project", "hunter2", sys.prefix) if text.encode() in held] == []
    assert "packaging==" in (folders[0] / "requirements.txt").read_text()
    assert "gtdsweep" not in (folders[0] / "requirements.txt").read_text()

    monkeypatch.chdir(tmp_path)
    shutil.rmtree(project)
    done = subprocess.run([sys.executable, "-c", PROGRAM, *folders], capture_output=True, text=True)
    assert done.returncode == 0 and "WARNING" not in done.stderr, done.stderr
    assert json.loads(done.stdout) == expected
    assert [path.name for path in tmp_path.iterdir()] == ["models"]


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("leaks", "would hold its 90 rows"),
        ("waits", "file table.npy as it runs"),
        ("reads", "file .*table.npy as it runs"),
        ("asks", "variable GAIN"),
        ("spells", "Name each part"),
    ],
)
def test_features_that_a_model_would_lack_are_refused(project, monkeypatch, name, message):
    monkeypatch.setenv("GAIN", "2")
    env = {"name": "./log.csv", "gamma": 0.5, "features": f"./features.py:{name}"}
    value, before = swept(project, env, LSTD).value_function(), set(project.iterdir())
    with pytest.raises(InputError, match=message):
        value.save("models/new")
    assert set(project.iterdir()) == before


def test_nothing_is_overwritten_and_nothing_is_left_behind(project):
    value = swept(project, "boyan", LSTD).value_function()
    before = set(project.iterdir())
    for place in (".", "store", "log.csv"):
        with pytest.raises(InputError, match="already in use"):
            value.save(place)
    with pytest.raises(RunError, match="Cannot write"):
        value.save("log.csv/model")
    assert set(project.iterdir()) == before
    (project / "empty").mkdir()
    value.save("empty")
    assert (project / "empty" / "MLmodel").is_file()
