"""Deleting a stored sweep. Wherever a kill stops it, the sweep is either whole or gone."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from gtdsweep.core.exceptions import InputError
from gtdsweep.core.files.locks import locked
from gtdsweep.core.notices import notify
from gtdsweep.store.contents import DELETING, LOCK, everything_in, is_users
from gtdsweep.store.folders import DESCRIPTION
from gtdsweep.store.record import Record


def delete_sweep(store: Path, name: str, follow: Callable[[Record], None]) -> None:
    """`follow` deletes the sweep elsewhere. If it fails, the store is left as it is."""
    record = find_to_delete(store, name)
    with record.writing():
        follow(record)
        (record.folder / DESCRIPTION).rename(record.folder / DELETING)
        _clear(record.folder)
    _remove_if_empty(record.folder)
    notify(f"{name} is deleted from the store {store}.")


def find_to_delete(store: Path, name: str) -> Record:
    """Return a sweep that may be deleted, after finishing any deletion that was cut short."""
    _finish_deletions(store)
    record = Record.find(store, name)
    with record.writing():
        added = [path for path in everything_in(record.folder) if is_users(path, record.folder)]
    if added:
        others = f", and nor were {len(added) - 1:,} more" * (len(added) > 1)
        raise InputError(
            f"{added[0]} was not written by gtdsweep{others}. Nothing is deleted. Move your own files and "
            "links out of the sweep's folder first."
        )
    return record


def _finish_deletions(store: Path) -> None:
    for folder in [path.parent for path in store.glob(f"sweeps/*/{DELETING}")]:
        with suppress(OSError), locked(folder / LOCK, 0):  # another process may be at work in it
            if not (folder / DESCRIPTION).exists():  # or it has been submitted again
                _clear(folder)
        _remove_if_empty(folder)


def _clear(folder: Path) -> None:
    """Each file is judged as it goes, so one that a user has only just added stays."""
    last = [folder / DELETING, folder / LOCK]
    for path in [*(each for each in everything_in(folder) if each not in last), *last]:
        if path.is_dir() and not path.is_symlink():
            _remove_if_empty(path)
        elif not is_users(path, folder):
            path.unlink(missing_ok=True)


def _remove_if_empty(folder: Path) -> None:
    """If it is a link, the folder that it leads to goes too, unless that cannot be removed."""
    with suppress(OSError):
        if folder.is_symlink() and not any(folder.iterdir()):
            target = folder.resolve()
            folder.unlink()
            target.rmdir()
        else:
            folder.rmdir()
