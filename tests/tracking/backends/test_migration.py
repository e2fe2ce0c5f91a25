"""A store's own database after MLflow is upgraded. MLflow 3.15.2 made the one here, with one run in it."""

import lzma
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest
from support.commands import invoke
from support.tracked import runs_of

import gtdsweep
from gtdsweep.tracking.backends import database, private
from gtdsweep.tracking.destination import Destination

OLD = lzma.decompress(Path(__file__).with_name("mlflow-3.15.db.xz").read_bytes())


@pytest.fixture
def old(tmp_path):
    (path := tmp_path / "store" / "mlflow.db").parent.mkdir()
    path.write_bytes(OLD)
    return path


def dump(path):
    with closing(sqlite3.connect(path)) as connection:
        return list(connection.iterdump())


def own_run(path):
    with database.writing(Destination.of_store(path.parent)) as (client, _):
        (run,) = runs_of(client, "mine")
    return run.info.run_name, run.data.metrics


def test_track_backs_it_up_migrates_it_and_says_so(old, lone_sweep, stored):
    before, earlier = dump(old), old.with_name("mlflow.db.backup-1")
    earlier.write_text("an earlier backup")
    said = invoke("track", lone_sweep["name"], "--store", stored(lone_sweep).store).stderr
    assert "Its backup is mlflow.db.backup-2" in said
    assert "7 runs" in said
    assert own_run(old) == ("kept", {"loss": 0.25})
    assert (dump(old.with_name("mlflow.db.backup-2")), earlier.read_text()) == (before, "an earlier backup")


@pytest.mark.parametrize(("error", "raised"), [(KeyboardInterrupt,) * 2, (ValueError, gtdsweep.RunError)])
def test_a_migration_that_stops_changes_nothing_and_lets_no_writer_in(old, monkeypatch, error, raised):
    def stop_halfway(engine):
        with engine.begin() as connection:
            connection.exec_driver_sql("DROP TABLE metrics")
        with closing(sqlite3.connect(old, timeout=0)) as other, pytest.raises(sqlite3.Error, match="locked"):
            other.execute("DELETE FROM params")
        raise error

    monkeypatch.setattr(private, "upgrade_tables", stop_halfway)
    with pytest.raises(raised):
        own_run(old)
    assert old.read_bytes() == OLD


def test_two_at_once_migrate_it_once_despite_what_a_kill_left(old):
    (left := old.with_name(".mlflow.db.migrating")).mkdir()
    (left / "before.db").write_bytes(OLD[:5000])
    with ThreadPoolExecutor() as pool:
        assert list(pool.map(own_run, [old, old])) == [("kept", {"loss": 0.25})] * 2
    assert {path.name for path in old.parent.iterdir()} == {
        "mlflow.db",
        "mlflow.db.lock",
        "mlflow.db.backup-1",
    }


@pytest.mark.parametrize("is_linked", [False, True])
def test_another_stores_database_is_untouched(old, lone_sweep, stored, track, tmp_path, is_linked):
    results = stored(lone_sweep, tmp_path / "other")
    if is_linked:
        (results.store / "mlflow.db").symlink_to(old)
    with pytest.raises(gtdsweep.RunError, match="an older MLflow"):
        track(results, "best", None if is_linked else f"sqlite:///{old}")
    assert old.read_bytes() == OLD
