"""Stores that track a sweep of one name to one tracker. A sweep on n seeds has 1 + 2 + 2n runs."""

import json
import shutil
from zipfile import ZipFile

import pytest
from support.sweeps import assert_identical
from support.tracked import runs_of

import gtdsweep
from gtdsweep.tracking.backends import experiments

pytestmark = pytest.mark.usefixtures("in_this_process")


@pytest.fixture
def shared(tmp_path):
    return f"sqlite:///{tmp_path}/shared.db"


def counts(client, name):
    """The active runs of each experiment whose name starts so, the plain name first."""
    found = sorted(each.name for each in client.search_experiments() if each.name.startswith(name))
    return [len(runs_of(client, each)) for each in found]


def test_both_keep_their_runs_through_every_command(lone_sweep, stored, track, any_uri, tmp_path, capsys):
    name = f'it\'s 100% "λ" \\ {any_uri[:4]}'
    sweep, new, a, b = lone_sweep | {"name": name}, f"new {name}", tmp_path / "a", tmp_path / "b"
    for store, seeds in ((a, 1), (b, 2), (a, 3), (b, 2)):
        client = track(stored(sweep | {"seeds": seeds}, store), "cells", any_uri)
    assert counts(client, name) == [9, 7]
    for store in (a, b):
        loaded = gtdsweep.load(name, store, tracking_uri=any_uri)
        assert_identical(loaded.cells(), gtdsweep.load(name, store).cells())
    assert len(gtdsweep.load(name, tracking_uri=any_uri).cells()) == 6
    assert "Several stores have tracked" in capsys.readouterr().err
    second = max(each.name for each in client.search_experiments() if each.name.startswith(name))
    assert len(gtdsweep.load(second, tracking_uri=any_uri).cells()) == 4

    gtdsweep.rename(name, new, b, tracking_uri=any_uri)
    assert (counts(client, name), counts(client, new)) == ([9], [7])
    gtdsweep.rename(name, new, a, tracking_uri=any_uri)
    assert (counts(client, name), counts(client, new)) == ([], [7, 9])
    gtdsweep.delete(new, b, tracking_uri=any_uri)
    track(gtdsweep.load(new, a), "cells", any_uri)
    assert counts(client, new) == [9]
    assert len(gtdsweep.load(new, tracking_uri=any_uri).cells()) == 6
    gtdsweep.delete(new, a, tracking_uri=any_uri)
    assert counts(client, new) == []


def test_one_stores_database_may_be_anothers_tracker(lone_sweep, stored, track, tmp_path):
    name, uri = lone_sweep["name"], f"sqlite:///{tmp_path}/store/mlflow.db"
    track(stored(lone_sweep | {"seeds": 1}, tmp_path / "guest"), "cells", uri)
    assert counts(client := track(stored(lone_sweep), "cells"), name) == [5, 7]
    gtdsweep.delete(name, tmp_path / "store")
    assert counts(client, name) == [5]


def test_a_store_that_loses_the_race_for_the_name_takes_another(
    lone_sweep, stored, track, http_uri, tmp_path, monkeypatch
):
    track(stored(lone_sweep | {"seeds": 1}, tmp_path / "quick"), "cells", http_uri)
    answers, real = [[]], experiments.namesakes
    monkeypatch.setattr(experiments, "namesakes", lambda *given: answers.pop() if answers else real(*given))
    assert counts(track(stored(lone_sweep), "cells", http_uri), lone_sweep["name"]) == [5, 7]


@pytest.mark.parametrize("leaves_a_link", [False, True])
def test_a_moved_store_keeps_its_experiment(lone_sweep, stored, track, shared, tmp_path, leaves_a_link):
    track(stored(lone_sweep), "cells", shared)
    moved = (tmp_path / "store").rename(tmp_path / "moved")
    if leaves_a_link:
        (tmp_path / "store").symlink_to(moved)
    client = track(stored(lone_sweep | {"seeds": 3}, moved), "cells", shared)
    assert counts(client, lone_sweep["name"]) == [9]


def test_a_copy_has_its_own_experiment_but_keeps_that_in_its_database(
    lone_sweep, stored, track, shared, tmp_path
):
    name = lone_sweep["name"]
    track(stored(lone_sweep), "cells"), track(stored(lone_sweep), "cells", shared)
    copy = stored(lone_sweep | {"seeds": 1}, shutil.copytree(tmp_path / "store", tmp_path / "copy"))
    assert counts(client := track(copy, "cells", shared), name) == [7, 5]
    assert counts(track(copy, "cells"), name) == [5]
    gtdsweep.delete(name, copy.store)
    assert counts(client, name) == [7]


def test_copies_that_cannot_see_each_other_part_at_the_first_update(
    lone_sweep, stored, track, shared, tmp_path
):
    track(stored(lone_sweep), "cells", shared)
    a, b = (shutil.copytree(tmp_path / "store", tmp_path / each) for each in "ab")
    shutil.rmtree(tmp_path / "store")
    for store, seeds in ((a, 3), (b, 1), (a, 3)):
        client = track(stored(lone_sweep | {"seeds": seeds}, store), "cells", shared)
    assert counts(client, lone_sweep["name"]) == [9, 5]


def test_a_copy_whose_original_has_moved_takes_no_run_from_it(lone_sweep, stored, track, shared, tmp_path):
    name, client = lone_sweep["name"], track(stored(lone_sweep), "cells", shared)
    a, b = (shutil.copytree(tmp_path / "store", tmp_path / each) for each in "ab")
    moved = (tmp_path / "store").rename(tmp_path / "moved")
    gtdsweep.delete(name, a)
    track(stored(lone_sweep | {"seeds": 1}, b), "cells", shared)
    assert counts(client, name) == [7, 5]
    gtdsweep.delete(name, moved)
    assert counts(client, name) == [5]


def test_the_owner_that_format_2_recorded_still_holds(lone_sweep, stored, track, shared):
    name, results = lone_sweep["name"], stored(lone_sweep)
    client = track(results, "cells", shared)
    client.set_experiment_tag(client.get_experiment_by_name(name).experiment_id, "gtdsweep.owner", "0f" * 8)
    saved = {
        "format": 2,
        "owner": "0f" * 8,
        "store": str(results.store),
        "uris": [shared],
        "fingerprint": None,
    }
    (results._stored.record.folder / "trackers").write_text(json.dumps(saved))
    assert counts(track(stored(lone_sweep | {"seeds": 1}), "cells", shared), name) == [5]


def test_an_unmarked_experiment_is_not_taken_if_it_would_lose_runs(
    lone_sweep, stored, track, shared, tmp_path
):
    name, client = lone_sweep["name"], track(stored(lone_sweep), "cells", shared)
    client.delete_experiment_tag(client.get_experiment_by_name(name).experiment_id, "gtdsweep.owner")
    other = stored(lone_sweep | {"seeds": 1}, tmp_path / "other")
    assert counts(track(other, "cells", shared), name) == [7, 5]
    gtdsweep.delete(name, other.store, tracking_uri=shared)
    assert counts(client, name) == [7]


def test_a_tracker_gets_no_password_and_no_file_of_the_users(lone_sweep, stored, track, shared, tmp_path):
    (tmp_path / "loop.py").write_text(
        "from gtdsweep import FiniteMDP\n"
        "def loop(uri='', api_key=''):\n"
        "    ones = dict.fromkeys(['rewards', 'target', 'features'], [[1]])\n"
        "    return FiniteMDP(transitions=[[[1]]], start=[1], gamma=0.5, **ones)"
    )
    env = {"name": f"{tmp_path}/loop.py:loop", "uri": "db://ada:s3cret@host/x", "api_key": "s3cret"}
    results = stored(lone_sweep | {"envs": env})
    for path in (
        results._stored.record.folder / "mine.json",
        next(results._stored.record.folder.glob("curves/*")) / "a.parquet",
    ):
        path.write_text("s3cret")
    track(results, "cells", shared)
    with ZipFile(next(tmp_path.glob("shared-artifacts/*/record.zip"))) as archive:
        sent = [(tmp_path / "shared.db").read_bytes(), *map(archive.read, archive.namelist())]
    loaded = gtdsweep.load(lone_sweep["name"], tracking_uri=shared)
    assert not any(b"s3cret" in each for each in sent)
    assert_identical(
        loaded.cells(), results.cells().replace({env["uri"]: "db://ada:***@host/x", "s3cret": "***"})
    )
