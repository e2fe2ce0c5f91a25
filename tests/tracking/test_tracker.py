"""The tracker and its process: kills, trackers that are down, and updates that can be skipped."""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from mlflow import MlflowClient
from mlflow.entities import ViewType
from support.commands import GTDSWEEP, invoke, rows, run
from support.processes import children, has_ended, wait_for
from support.tracked import runs_of

import gtdsweep
from gtdsweep.core.progress import Headway
from gtdsweep.tracking import process
from gtdsweep.tracking.tracker import Tracker


@pytest.fixture
def submit(tmp_path):
    """The arguments of a command that submits a sweep."""

    def arguments(sweep, *more):
        file = tmp_path / f"{sweep['name']}.json"
        file.write_text(json.dumps(sweep))
        flags = ["--store", str(tmp_path / "store"), "--executor", "inline", "--engine", "numpy"]
        return ["submit", str(file), *flags, *more]

    return arguments


@pytest.mark.usefixtures("in_this_process", "quick_figures")  # for the second submit
def test_a_driver_killed_while_tracking_leaves_no_process_and_no_duplicate(sweep, submit, tmp_path):
    sweep |= {"learners": "td", "seeds": 5, "grid": {"alpha": {"from": 0.001, "to": 0.5, "step": 0.001}}}
    store = tmp_path / "store"
    with subprocess.Popen([*GTDSWEEP, *submit(sweep)]) as driver:
        wait_for(lambda: any(store.glob("mlflow-artifacts/*/*")) and (store / "mlflow.db-journal").exists())
        (helper,) = children(driver.pid)
        driver.kill()
    wait_for(lambda: has_ended(helper))
    assert "3,001 runs, at level cells" in invoke(*submit(sweep)).stderr
    runs = runs_of(MlflowClient(f"sqlite:///{store}/mlflow.db"), sweep["name"], run_view_type=ViewType.ALL)
    assert len({each.info.run_name for each in runs}) == len(runs) == 3_001


def test_two_sweeps_make_one_new_database_and_only_a_change_starts_mlflow_again(
    sweep, stored, tmp_path, monkeypatch
):
    monkeypatch.setenv("GTDSWEEP_CACHE", str(tmp_path / "cache"))
    both = [stored(sweep | {"name": name}) for name in ("one", "two")]
    trackers = [Tracker(results._stored.record, "best") for results in both]
    environment = dict(os.environ)
    for tracker in trackers:
        tracker.report(Headway(0, 1, None))
    for tracker, results in zip(trackers, both, strict=True):
        tracker.update(results._stored)
    assert dict(os.environ) == environment
    database = tmp_path / "store" / "mlflow.db"
    client = MlflowClient(f"sqlite:///{database}")
    assert len(runs_of(client, "one")) == len(runs_of(client, "two")) == 8

    def starts_mlflow(results, level="best"):
        stamp = results._stored.record.folder / "tracked"
        saved, started = stamp.read_bytes(), []
        with monkeypatch.context() as patch:
            patch.setattr(process.MlflowProcess, "call", lambda *_, **__: started.append(1) or {})
            Tracker(results._stored.record, level).update(results._stored)
        stamp.write_bytes(saved)
        return bool(started)

    assert not starts_mlflow(stored(sweep | {"name": "one"}))
    assert starts_mlflow(both[0], "configs")
    assert starts_mlflow(stored(sweep | {"name": "one", "seeds": 1}))
    assert not starts_mlflow(both[1])
    experiment = client.get_experiment_by_name("two").experiment_id
    client.delete_experiment(experiment)
    assert starts_mlflow(both[1])
    client.restore_experiment(experiment)
    assert not starts_mlflow(both[1])
    database.unlink()
    assert starts_mlflow(both[1])


def test_a_tracker_that_is_down_is_a_warning_and_track_catches_up(sweep, submit, tmp_path, http_uri):
    store = tmp_path / "store"
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        down = f"http://ada:s3cret@127.0.0.1:{closed.getsockname()[1]}"
        done = run(*submit(sweep), env=os.environ | {"MLFLOW_TRACKING_URI": down})
    assert "Connection refused" in done.stderr
    assert f"gtdsweep track {sweep['name']}" in done.stderr
    assert rows("status", "--store", store)[0]["state"] == "done"
    up = http_uri.replace("//", "//ada:s3cret@")
    caught_up = run("track", sweep["name"], "--store", store, "--level", "best", "--tracking-uri", up)
    assert caught_up.stdout == ""
    assert len(caught_up.stderr.splitlines()) == 2  # none of MLflow's own logs
    assert len(runs_of(MlflowClient(http_uri), sweep["name"])) == 8
    assert "s3cret" not in done.stdout + done.stderr + caught_up.stderr
    assert not [path for path in store.rglob("*") if path.is_file() and b"s3cret" in path.read_bytes()]


def test_a_tracker_that_never_answers_is_given_up_on(sweep, stored, capsys, monkeypatch):
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_TIMEOUT", "1")
    results = stored(sweep)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        tracker = Tracker(
            results._stored.record, "auto", f"http://ada:s3cret@127.0.0.1:{silent.getsockname()[1]}"
        )
        before = set(children(os.getpid()))
        tracker.report(Headway(0, 1, None))
        (helper,) = set(children(os.getpid())) - before
        assert b"s3cret" not in Path(f"/proc/{helper}/cmdline").read_bytes()
        tracker.update(results._stored)
        assert b"Authorization: Basic YWRhOnMzY3JldA==" in silent.accept()[0].recv(10_000)
    assert "timed out" in capsys.readouterr().err
    assert has_ended(helper)


def test_a_process_that_shows_no_progress_is_ended(sweep, stored, monkeypatch, capsys):
    results = stored(sweep)
    monkeypatch.setattr(process, "_PATIENCE", 0.1)
    Tracker(results._stored.record).update(results._stored)
    assert "no answer in 0.1 s" in capsys.readouterr().err


def test_track_fails_on_a_wrong_password_without_showing_it(sweep, stored, postgresql_uri):
    store = stored(sweep).store
    wrong = postgresql_uri.replace("s3cret", "s3cretly")
    done = invoke("track", sweep["name"], "--store", store, "--tracking-uri", wrong, code=1)
    assert "password authentication failed" in done.stderr
    assert "s3cret" not in done.stderr


def test_python_tracks_a_stored_sweep_and_can_skip_one_that_has_not_changed(sweep, stored, capsys):
    store, name = stored(sweep).store, sweep["name"]
    with pytest.raises(gtdsweep.InputError, match="no level 'none'"):
        gtdsweep.track(name, store, level="none")
    assert not (store / "mlflow.db").exists()
    gtdsweep.track(name, store, level="best", if_changed=True)
    count = len(runs_of(MlflowClient(f"sqlite:///{store}/mlflow.db"), name))
    assert count and f"MLflow: {count} runs, at level best" in capsys.readouterr().err
    gtdsweep.track(name, store, level="best", if_changed=True)
    assert "up to date" in capsys.readouterr().err


def test_importing_the_package_does_not_import_mlflow():
    check = (
        "import sys, gtdsweep.tracking.tracker, gtdsweep.tracking.loading; sys.exit('mlflow' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", check], check=True)
