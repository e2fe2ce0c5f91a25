"""Paths as users type them, and the files that they ask for."""

import json
import os
import resource
import stat
from contextlib import contextmanager

import numpy as np
import pyarrow as pa
import pytest
from matplotlib.figure import Figure
from support.sweeps import SMALL

import gtdsweep
from gtdsweep import InputError, RunError
from gtdsweep.core.files.paths import checked_output, expanded
from gtdsweep.figures.drawing import write_figure
from gtdsweep.report.document import write_page
from gtdsweep.tables.formats import write_table

TABLE = pa.table({"score": np.random.default_rng(0).normal(size=5000)})
WRITERS = {
    "a.csv": lambda path: write_table(TABLE, path),
    "a.parquet": lambda path: write_table(TABLE, path),
    "a.html": lambda path: write_page("Title", ["text"], path),
    "a.png": lambda path: write_figure(Figure(), path),
    "a.pdf": lambda path: write_figure(Figure(), path),
    "a.svg": lambda path: write_figure(Figure(), path),
}


def test_a_tilde_means_home_only_where_a_shell_says_so(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "~draft.yaml").write_text(
        json.dumps(SMALL | {"steps": 10, "seeds": 1, "learners": "td", "grid": {"alpha": 0.01}})
    )
    results = gtdsweep.submit("~draft.yaml", "~store", executor="inline", engine="numpy", track="none")
    assert results.store == tmp_path / "~store"
    monkeypatch.setenv("HOME", str(tmp_path))
    assert expanded("~/a.csv") == tmp_path / "a.csv"


@contextmanager
def room_for(size):
    """A longer write fails part of the way through, as it does on a full disk."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.mark.parametrize("name", WRITERS)
def test_a_failed_write_leaves_the_earlier_file_and_nothing_else(tmp_path, name):
    WRITERS[name](path := tmp_path / name)
    earlier = path.read_bytes()
    with pytest.raises(RunError, match=f"Cannot write .*{name}"), room_for(200):
        WRITERS[name](path)
    assert path.read_bytes() == earlier
    assert list(tmp_path.iterdir()) == [path]


def test_a_link_is_written_through_and_the_mode_is_kept(tmp_path):
    (target := tmp_path / "kept").write_text("earlier")
    target.chmod(0o640)
    (link := tmp_path / "a.csv").symlink_to("kept")
    write_table(TABLE, link)
    assert link.is_symlink()
    assert target.read_text().startswith("score\n")
    assert stat.S_IMODE(target.stat().st_mode) == 0o640


def test_a_pipe_stays_a_pipe(tmp_path):
    os.mkfifo(pipe := tmp_path / "a.csv")
    with os.fdopen(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        write_table(pa.table({"a": [1]}), pipe)
        assert reader.read() == b"a\n1\n"
    assert pipe.is_fifo()


@pytest.mark.parametrize(("target", "cause"), [("a.csv", "back to itself"), ("gone/b.csv", "no folder")])
def test_a_link_that_leads_nowhere_is_refused(tmp_path, target, cause):
    (tmp_path / "a.csv").symlink_to(target)
    with pytest.raises(InputError, match=cause):
        checked_output(tmp_path / "a.csv", [".csv"])


def test_a_name_may_start_with_a_tilde(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_table(TABLE, "~draft.csv")
    assert [path.name for path in tmp_path.iterdir()] == ["~draft.csv"]
