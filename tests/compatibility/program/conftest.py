"""The tests in this folder are a user's program, written from the manual of version 0.2.

They use only what it shows, and never the wording of a message. A change that makes one of them fail would
break users' programs too. So mend the code, and change a test only by a step that the changelog gives.
"""

import gc
import json
import shutil
import signal
import socket

import pytest
from click.testing import CliRunner
from compatibility.stored import FOLDER

import gtdsweep
from gtdsweep.cli import main

STUDY = """\
name: study
steps: 200
seeds: 3
holdout_seeds: 2
checkpoints: 4
envs: [random-mdp-small]
noise: {features: 2, sigma: 0.5}
learners: [tdc, tdca-ist]
grid: {alpha: [0.003, 0.01, 50], kappa: [0.5, 1], eta: [0, 0.01], nu: 0.3}
metrics: [rmspbe, rmsve]
transfer:
  noise: {features: [0, 4]}
"""


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    """The working directory, which holds the user's files."""
    for name in ("my_rule.py", "ring.py", "machine.npz"):
        shutil.copy(FOLDER / "first-release" / "project" / name, tmp_path)
    (tmp_path / "study.yaml").write_text(STUDY)
    monkeypatch.chdir(tmp_path)
    for name in ("GTDSWEEP_STORE", "MLFLOW_TRACKING_URI"):
        monkeypatch.delenv(name, raising=False)
    return tmp_path


@pytest.fixture(scope="session")
def store(tmp_path_factory):
    """A store that holds the study. Tests only read it."""
    folder = tmp_path_factory.mktemp("study")
    (folder / "study.yaml").write_text(STUDY)
    gtdsweep.submit(folder / "study.yaml", folder / "store", executor="inline", track="none")
    return folder / "store"


@pytest.fixture
def results(store):
    return gtdsweep.load("study", store)


@pytest.fixture
def command():
    """Runs a command in this process, and gives its standard output."""

    def run(*arguments, code=0):
        done = CliRunner().invoke(main, [str(each) for each in arguments], catch_exceptions=False)
        assert done.exit_code == code, done.stderr
        return done.stdout

    # A command takes the process for its own, and changes these.
    handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
    threshold = gc.get_threshold()
    yield run
    gc.set_threshold(*threshold)
    for number, handler in handlers.items():
        signal.signal(number, handler)


@pytest.fixture
def rows(command):
    return lambda *arguments: json.loads(command(*arguments, "--format", "json"))


@pytest.fixture
def taken_port():
    """A port of the test's own, at which nothing answers."""
    with socket.socket() as holder:
        holder.bind(("127.0.0.1", 0))
        yield holder.getsockname()[1]
