"""`delete` removes what gtdsweep wrote, and nothing else."""

import os
import shutil

import pandas as pd
import pytest
from support.sweeps import submit

import gtdsweep


def run(store):
    return submit(
        store, {"engine": "numpy"}, steps=10, learners="td", grid={"alpha": 0.01}
    )._stored.record.folder


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    "place",
    [
        "curves/notes.txt",
        "curves/{key}/figure.png",
        "curves/{key}/mine.parquet",
        "curves/{key}/" + "a" * 32 + ".parquet",
        "cells/mine/deep/notes.txt",
        "cells/{key}/.draft.partial",
        ".env",
        ".git/config",
    ],
)
def test_a_users_file_anywhere_in_the_folder_outlives_a_submit_and_stops_a_deletion(tmp_path, place):
    folder = run(tmp_path)
    path = folder / place.format(key=next(folder.glob("curves/*")).name)
    path.parent.mkdir(parents=True, exist_ok=True)
    pd.DataFrame({"mine": [1]}).to_parquet(path)
    before = contents(run(tmp_path))
    with pytest.raises(gtdsweep.InputError, match=f"{path.name} was not written by gtdsweep"):
        gtdsweep.delete("small", tmp_path)
    assert contents(folder) == before


def test_a_users_file_that_only_has_the_name_of_parquet_is_not_set_aside(tmp_path):
    (path := next(run(tmp_path).glob("cells/*")) / "notes.parquet").write_text("mine")
    run(tmp_path)
    assert path.read_text() == "mine"


def test_a_shelf_that_is_a_link_is_refused_as_another_sweep_may_own_it(tmp_path):
    ours, theirs = run(tmp_path / "ours"), run(tmp_path / "theirs")
    shutil.rmtree(ours / "cells")
    (ours / "cells").symlink_to(theirs / "cells")
    with pytest.raises(gtdsweep.InputError, match="cells was not written"):
        gtdsweep.delete("small", tmp_path / "ours")
    assert len(gtdsweep.load("small", tmp_path / "theirs").cells()) == 3


def test_damaged_files_and_a_file_browsers_go_with_the_sweep(tmp_path):
    folder = run(tmp_path)
    next(folder.glob("cells/*/*")).write_text("set aside")
    next(run(tmp_path).glob("curves/*/*")).write_text("not yet noticed")
    (folder / "cells" / ".DS_Store").touch()
    gtdsweep.delete("small", tmp_path)
    assert list(tmp_path.glob("sweeps/*")) == []


@pytest.mark.parametrize("is_relative", [False, True])
def test_the_data_of_a_linked_folder_goes(tmp_path, is_relative):
    folder, disk = run(store := tmp_path / "store"), tmp_path / "disk"
    disk.mkdir()
    (disk / "mine.txt").touch()
    target = folder.rename(disk / "data")
    folder.symlink_to(os.path.relpath(target, folder.parent) if is_relative else target)
    gtdsweep.rename("small", "new", store)
    (target / "curves" / "notes.txt").touch()
    with pytest.raises(gtdsweep.InputError, match=r"notes\.txt"):
        gtdsweep.delete("new", store)
    (target / "curves" / "notes.txt").unlink()
    gtdsweep.delete("new", store)
    assert [*disk.iterdir(), *store.glob("sweeps/*")] == [disk / "mine.txt"]
