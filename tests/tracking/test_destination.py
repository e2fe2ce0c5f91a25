"""Tracking URIs, and their passwords."""

import sys

import pytest

import gtdsweep
from gtdsweep.store.record import Record
from gtdsweep.tracking.destination import Destination


@pytest.mark.parametrize(
    "uri",
    [
        "postgresql://ada:s3cret/more@localhost/db",
        "postgresql://ada:123#s3cret@localhost/db",
        "postgresql://localhost/db?password=x@s3cret",
        "http://ada:s3cret@localhost:port",
        "http://ada:s3cret@[::1",
        "http://localhost?token=s3cret",
        "ada:s3cret@localhost",
        "mysql://ada:s3cret@localhost/db",
        "http://",
        "./mlruns",
        "sqlite:///",
        "sqlite:///:memory:",
    ],
)
def test_a_bad_uri_is_refused_before_anything_runs(sweep, tmp_path, uri):
    with pytest.raises(gtdsweep.InputError, match="tracking URI") as refusal:
        gtdsweep.submit(sweep, tmp_path / "store", executor="inline", tracking_uri=uri)
    assert "s3cret" not in str(refusal.value)
    assert not Record.all(tmp_path / "store")


def test_a_password_is_taken_out_of_any_text():
    destination = Destination.parse("postgresql://ada:a%2Fb@localhost/db?sslpassword=key")
    assert (destination.address, destination.without_passwords("a/b a%2Fb key")) == (
        "postgresql://localhost/db",
        "*** *** ***",
    )
    assert "key" not in repr(destination)


@pytest.mark.usefixtures("in_this_process", "quick_figures")
@pytest.mark.parametrize("uri", ["file:./mlruns", "mysql://ada:s3cret@localhost/db"])
def test_an_unusable_uri_in_the_environment_gives_way_to_the_store(sweep, tmp_path, monkeypatch, capsys, uri):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", uri)
    gtdsweep.submit(sweep | {"name": "walk"}, "store", executor="inline", engine="numpy", track="best")
    said = capsys.readouterr().err
    [warning] = [line for line in said.splitlines() if "MLFLOW_TRACKING_URI is ignored" in line]
    assert f"{tmp_path}/store/" in warning
    assert "8 runs" in said
    assert "s3cret" not in said
    assert not (tmp_path / "mlruns").exists()


def test_a_missing_driver_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "psycopg2", None)
    with pytest.raises(gtdsweep.InputError, match="pip install psycopg2-binary"):
        Destination.parse("postgresql://localhost/db")
