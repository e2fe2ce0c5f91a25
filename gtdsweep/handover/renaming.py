"""Renaming a stored sweep. Wherever a kill stops it, the sweep is whole under exactly one of its names."""

from collections.abc import Callable
from pathlib import Path

from gtdsweep.core.exceptions import InputError
from gtdsweep.core.notices import notify
from gtdsweep.store.contents import LOCK
from gtdsweep.store.folders import usual_folder
from gtdsweep.store.record import Record
from gtdsweep.sweep.parse.node import Node


def rename_sweep(store: Path, old: str, new: str, follow: Callable[[Record, str], None]) -> None:
    """`follow` renames the sweep elsewhere. If it fails, the store is left as it is."""
    if not new.strip():
        raise InputError("The new name is empty.")
    new = Node(new, "The new name").title("name")
    if new == old:
        raise InputError(f"The new name is the same as the old one, {old!r}.")
    # A sweep in a folder of any other name is still found, by the name that its description gives.
    between = store / usual_folder(old).with_name(f"renaming-{usual_folder(old).name}")
    target = Record(store, new)
    if target.folder == between:
        with target.writing():
            _settle(between, store / usual_folder(new))
    else:
        record = Record.find(store, old)
        with record.writing():
            record.sweep()  # a damaged one is refused before anything changes
            _check_free(target)
            follow(record, new)
            record.move(between)
            record.save_name(new)
            _settle(between, target.folder)
    notify(f"{old} is now {new}. Change `name` in its sweep file too, or a submit would start {old} afresh.")


def _check_free(target: Record) -> None:
    if target.exists() or (target.folder.exists() and target.is_running()):
        raise InputError(f"The store already has a sweep {target.name!r}. Delete it, or choose another name.")
    if target.folder.is_symlink() or any(path.name != LOCK for path in target.folder.glob("*")):
        raise InputError(f"The folder {target.folder} is in the way. Move it, or choose another name.")


def _settle(folder: Path, usual: Path) -> None:
    (usual / LOCK).unlink(missing_ok=True)
    if usual.exists():
        usual.rmdir()
    folder.rename(usual)
