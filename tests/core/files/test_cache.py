"""The cache only saves time."""

import pytest

from gtdsweep.core.files.cache import cached


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("GTDSWEEP_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def test_each_name_is_made_once(folder):
    assert [cached("a", lambda: b"first"), cached("b", lambda: b"")] == [b"first", b""]
    assert [cached("a", pytest.fail), cached("b", pytest.fail)] == [b"first", b""]


@pytest.mark.parametrize(
    "damage",
    [
        lambda path: path.write_bytes(b""),
        lambda path: path.write_bytes(path.read_bytes()[:-1]),
        lambda path: path.write_bytes(path.read_bytes().replace(b"right", b"wrong")),
        lambda path: path.with_name("other").replace(path),
    ],
    ids=["emptied", "cut", "altered", "swapped"],
)
def test_a_damaged_file_is_made_again_and_kept(folder, damage):
    cached("name", lambda: b"right")
    cached("other", lambda: b"wrong")
    damage(next(folder.rglob("name")))
    assert cached("name", lambda: b"right") == cached("name", pytest.fail) == b"right"


@pytest.mark.parametrize("place", ["{file}/cache", "/proc/cache", "~no-such-user/cache", "{folder}"])
def test_a_cache_that_cannot_be_written_is_done_without(folder, tmp_path, monkeypatch, place):
    (tmp_path / "file").touch()
    (folder / "checked" / "name").mkdir(parents=True)
    monkeypatch.setenv("GTDSWEEP_CACHE", place.format(file=tmp_path / "file", folder=folder))
    assert [cached("name", lambda: b"one"), cached("name", lambda: b"two")] == [b"one", b"two"]
