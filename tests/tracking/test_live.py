"""A submit's own run: what it shows while cells run, and how it ends."""

import json
import math
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from threading import Event

import pytest
from mlflow import MlflowClient
from support.commands import invoke
from support.new_metric import added_file
from support.processes import children, has_ended, wait_for
from support.tracked import annotate, assert_annotated, runs_of, submits_of, winners
from support.watched import client_of, interrupt_at

import gtdsweep
from gtdsweep.core.exceptions import RunError
from gtdsweep.core.files.locks import locked
from gtdsweep.core.progress import Headway
from gtdsweep.sweep.building import Builder
from gtdsweep.tracking.tracker import Tracker

BEST = "provisional_best/td"
NEVER_ENDING = """
import time
from gtdsweep.cli import main
from gtdsweep.worker.prediction import Prediction

Prediction.run = lambda *_: time.sleep(1000)
main()
"""


def test_it_advances_is_interrupted_and_is_resumed(lone_sweep, watched, any_uri):
    name, seen, sweep = lone_sweep["name"], [], lone_sweep | {"holdout_seeds": 2}

    def look(headway):
        (run,) = submits_of(client_of(any_uri), name)
        seen.append((run.info.status, run.data.metrics))
        interrupt_at(3)(headway)

    with pytest.raises(KeyboardInterrupt):
        watched(sweep, any_uri, look)
    assert [(status, metrics["cells_done"], metrics["cells_total"]) for status, metrics in seen] == [
        ("RUNNING", done, 4) for done in range(4)
    ]
    assert BEST in seen[-1][1]
    assert not [key for _, metrics in seen for key in metrics if "holdout" in key]
    (first,) = submits_of(client := client_of(any_uri), name)
    assert (first.info.status, winners(runs_of(client, name))) == ("KILLED", {})
    assert "provisional" in first.data.tags["mlflow.note.content"]
    annotate(client, first)

    results = watched(sweep, any_uri, cells_per_task=2)
    killed, finished = submits_of(client, name)
    assert (killed.info.status, finished.info.status) == ("KILLED", "FINISHED")
    assert_annotated(client, killed, first.info.run_name)
    assert client.get_metric_history(finished.info.run_id, "cells_done")[0].value == 3
    best = results.cells().groupby("alpha")[results._stored.sweep.select.column].mean().min()
    counts = {"cells_done": 4, "cells_total": 4, "percent_done": 100, "seconds_left": 0}
    assert finished.data.metrics == counts | {BEST: pytest.approx(best)}
    assert len(runs_of(client, name)) == 1 + 2 + 4
    assert "mlflow.note.content" not in client.get_experiment_by_name(name).tags


@pytest.mark.parametrize("ending", ["FINISHED", "FAILED"])
def test_it_runs_while_problems_are_solved(lone_sweep, watched, tmp_path, monkeypatch, capsys, ending):
    name, store, solved, started = lone_sweep["name"], tmp_path / "store", Builder._solved, []
    monkeypatch.setattr("gtdsweep.run.opening._QUICK_SECONDS", 0)
    monkeypatch.setattr(
        Tracker, "start", lambda self, start=Tracker.start: started.append(self) or start(self)
    )

    def solve_slowly(*arguments):
        wait_for(lambda: started and started[0]._process and started[0]._process._live)
        started[0]._process._live.take_turn()
        assert submits_of(client_of(store=store), name)[-1].info.status == "RUNNING"
        if ending == "FAILED":
            raise gtdsweep.InputError("It has no solution.")
        return solved(*arguments)

    monkeypatch.setattr(Builder, "_solved", solve_slowly)
    for _ in range(2):
        started.clear()
        with suppress(gtdsweep.InputError):
            watched(lone_sweep, track="best")
    assert [run.info.status for run in submits_of(client_of(store=store), name)] == [ending] * 2
    assert capsys.readouterr().err.count("MLflow is up to date") == (ending == "FINISHED")
    gtdsweep.delete(name, store)
    assert not any((store / "sweeps").iterdir()) and not client_of(store=store).get_experiment_by_name(name)


@pytest.mark.parametrize("any_uri", ["sqlite", "http"], indirect=True)
def test_an_experiment_that_was_deleted_in_the_ui_is_restored(lone_sweep, watched, any_uri, capsys):
    name = lone_sweep["name"]
    watched(lone_sweep, any_uri, track="best")
    watched(lone_sweep, any_uri, track="best")
    assert "up to date" in capsys.readouterr().err
    client = client_of(any_uri)
    client.delete_experiment(client.get_experiment_by_name(name).experiment_id)
    watched(lone_sweep, any_uri, track="best")
    said = capsys.readouterr().err
    assert "restored" in said and "up to date" not in said
    assert len(runs_of(client, name)) == 3
    assert len(submits_of(client, name)) == 1  # the others had nothing to run


def test_each_learner_on_each_problem_has_a_score_whatever_its_label(sweep, watched, tmp_path):
    learners = [{"name": "td", "label": label} for label in ("TD(λ)/2", "TD[λ]/2")]
    results = watched(sweep | {"learners": learners, "envs": ["boyan", "baird"], "seeds": 1}, track="best")
    (run,) = submits_of(client_of(store=results.store), sweep["name"])
    bests = [value for key, value in run.data.metrics.items() if key.startswith("provisional_best/")]
    assert sorted(bests) == pytest.approx(sorted(results.best()["score"]))


def test_the_best_so_far_follows_the_metric_and_is_withdrawn_at_a_restart(
    lone_sweep, stored, watched, tmp_path
):
    with added_file(tmp_path):
        sweep = lone_sweep | {"metrics": ["minus"], "grid": {"alpha": [0.001, 0.01, 1000]}}
        restarted = stored(sweep | {"steps": 70}, tmp_path / "other")._stored.sweep
        results = watched(sweep, track="none")
    means = results.cells().query("alpha < 1").groupby("alpha")[results._stored.sweep.select.column].mean()
    record, client = results._stored.record, lambda: client_of(store=results.store)
    with Tracker(record, "best") as tracker:
        for _ in range(2):
            tracker.report(Headway(6, 9, None))
        assert submits_of(client(), sweep["name"])[0].data.metrics[BEST] == pytest.approx(means.max())
        record.save_sweep(restarted)  # its cells have other keys, as after a new dependency
        tracker.report(Headway(0, 9, None))
    (run,) = submits_of(client(), sweep["name"])
    assert math.isnan(run.data.metrics[BEST]) and run.data.metrics["cells_done"] == 0


def test_failed_cells_fail_the_run(lone_sweep, watched, tmp_path, monkeypatch):
    from gtdsweep.worker.prediction import Prediction

    monkeypatch.setattr(Prediction, "run", lambda *_, **__: 1 / 0)
    with pytest.raises(RunError, match="cells failed"):
        watched(lone_sweep)
    (run,) = submits_of(client_of(store=tmp_path / "store"), lone_sweep["name"])
    assert (run.info.status, run.data.metrics["cells_done"]) == ("FAILED", 0)


def test_a_server_with_sign_in(lone_sweep, watched, gateway, http_uri, capsys):
    name, gateway.login = lone_sweep["name"], "Basic YWRhOnMzY3JldA=="
    watched(lone_sweep, gateway.uri.replace("//", "//ada:wr0ng@"), track="best")
    said = capsys.readouterr().err
    assert "401" in said
    store = watched(lone_sweep | {"seeds": 3}, gateway.uri.replace("//", "//ada:s3cret@"), track="best").store
    assert [run.info.status for run in submits_of(MlflowClient(http_uri), name)] == ["FINISHED"]
    said += capsys.readouterr().err
    assert "s3cret" not in said and "wr0ng" not in said
    assert not [path for path in store.rglob("*") if path.is_file() and b"s3cret" in path.read_bytes()]


def test_rename_signs_in_to_end_a_killed_submit(lone_sweep, watched, gateway, http_uri):
    name, gateway.login = lone_sweep["name"], "Basic YWRhOnMzY3JldA=="
    record = watched(lone_sweep, track="none")._stored.record
    Tracker(record, "best", uri := gateway.uri.replace("//", "//ada:s3cret@")).report(Headway(1, 4, None))
    del os.environ["MLFLOW_TRACKING_PASSWORD"]  # which this process has set in its part as MLflow's
    gtdsweep.rename(name, f"{name} 2", record.store, tracking_uri=uri)
    assert [run.info.status for run in submits_of(MlflowClient(http_uri), f"{name} 2")] == ["KILLED"]


def test_a_server_that_answers_5xx_for_a_while(lone_sweep, watched, gateway, http_uri, capsys):
    def fail_midway(headway):
        gateway.before = lambda _: 503 if 1 <= headway.done <= 2 else None

    watched(lone_sweep, gateway.uri, fail_midway, track="best")
    (run,) = submits_of(MlflowClient(http_uri), lone_sweep["name"])
    assert (run.info.status, run.data.metrics["cells_done"]) == ("FINISHED", 4)
    assert "The sweep goes on" in capsys.readouterr().err


@pytest.mark.parametrize("fault", ["5xx", "hang"])
def test_a_run_whose_server_fails_before_the_end_is_ended_by_track(
    lone_sweep, watched, gateway, http_uri, capsys, monkeypatch, fault
):
    name, is_back, requests = lone_sweep["name"], Event(), []

    def refuse(request):
        requests.append(request)
        return 500 if fault == "5xx" or is_back.wait(60) else None

    def fail_late(headway):
        requests.clear()
        if headway.done == 4:
            gateway.before = refuse
            monkeypatch.setenv("MLFLOW_HTTP_REQUEST_TIMEOUT", "1")

    store = watched(lone_sweep | {"holdout_seeds": 2}, gateway.uri, fail_late, track="best").store
    assert len(requests) <= (3 if fault == "5xx" else 0)  # after the last cell
    assert "To catch up" in capsys.readouterr().err
    gateway.before = lambda _: None
    is_back.set()
    monkeypatch.delenv("MLFLOW_HTTP_REQUEST_TIMEOUT")
    assert submits_of(client := MlflowClient(http_uri), name)[0].info.status == "RUNNING"
    gtdsweep.track(name, store, tracking_uri=gateway.uri, level="best")
    assert [run.info.status for run in submits_of(client, name)] == ["FINISHED"]


@pytest.mark.parametrize("is_kept", [False, True])
def test_rename_takes_the_run_along_and_delete_removes_it(lone_sweep, watched, is_kept):
    store = watched(lone_sweep, track="best").store
    gtdsweep.rename(lone_sweep["name"], "new", store)
    (run,) = submits_of(client := client_of(store=store), "new")
    if is_kept:
        client.create_run(run.info.experiment_id)
    gtdsweep.delete("new", store)
    assert client.get_run(run.info.run_id).info.lifecycle_stage == "deleted"
    assert bool(client.get_experiment_by_name("new")) == is_kept


@pytest.mark.usefixtures("in_this_process")
def test_sweeps_that_share_a_store_are_marked_however_they_are_killed(lone_sweep, stored, track, tmp_path):
    client, store = track(stored(lone_sweep), "best"), tmp_path / "store"
    flags = ["--store", store, "--executor", "inline", "--engine", "numpy"]
    drivers = {}

    def states():
        return {name: " ".join(run.info.status for run in submits_of(client, name)) for name in drivers}

    try:
        for name in ("terminated", "orphaned", "vanished"):
            (file := tmp_path / f"{name}.json").write_text(
                json.dumps(lone_sweep | {"name": name, "steps": 70})
            )
            drivers[name] = subprocess.Popen([sys.executable, "-c", NEVER_ENDING, "submit", file, *flags])
        wait_for(lambda: time.sleep(0.5) or states() == dict.fromkeys(drivers, "RUNNING"), 300)
        # Any sooner, the child could be a program that a library runs as it loads.
        helpers = {name: int(children(driver.pid)[0]) for name, driver in drivers.items()}
        invoke("status", "--store", store)
        assert states() == dict.fromkeys(drivers, "RUNNING")
        os.kill(helpers["vanished"], signal.SIGKILL)
        drivers["vanished"].kill()
        drivers["orphaned"].kill()
        wait_for(lambda: has_ended(helpers["orphaned"]))
        with locked(store / "mlflow.db.lock", 120):  # a kill may leave an empty lease, which takes seconds
            (store / "mlflow.db.lease").write_text("")
        os.kill(helpers["terminated"], signal.SIGTERM)  # as Slurm does
        drivers["terminated"].terminate()
        assert [each.wait() for each in drivers.values()] == [130, -9, -9]
    finally:
        for driver in drivers.values():
            driver.kill()
    assert all(map(has_ended, helpers.values()))
    assert states() == {"terminated": "KILLED", "orphaned": "KILLED", "vanished": "RUNNING"}
    invoke("status", "--store", store)
    assert states() == dict.fromkeys(drivers, "KILLED")
