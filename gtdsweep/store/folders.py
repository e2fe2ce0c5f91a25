"""Where a store is, and which of its folders holds which sweep."""

import hashlib
import os
import re
from collections.abc import Callable
from pathlib import Path

from gtdsweep.core.exceptions import InputError, RunError
from gtdsweep.core.files.paths import expanded
from gtdsweep.core.notices import warn
from gtdsweep.store.formats import damaged, read_json

DESCRIPTION = "sweep.json"


def store_folder(store: str | os.PathLike[str] | None) -> Path:
    folder = expanded(store or os.environ.get("GTDSWEEP_STORE") or "gtdsweep-results").resolve()
    if folder.exists() and not folder.is_dir():
        raise InputError(f"The store {folder} is a file. Name a folder.")
    return folder


def usual_folder(name: str) -> Path:
    """Return a sweep's place within any store. The digest keeps apart names that look alike in a path."""
    readable = re.sub(r"[^A-Za-z0-9_]+", "-", name).strip("-")[:60] or "sweep"
    return Path("sweeps", f"{readable}-{hashlib.sha256(name.encode()).hexdigest()[:8]}")


def sweep_folder(store: Path, name: str) -> Path:
    """Return the usual folder, unless a user has renamed it."""
    usual = store / usual_folder(name)
    if (usual / DESCRIPTION).exists():
        return usual
    renamed = folders_by_name(store, on_error=lambda _: None).get(name, [])
    if renamed:
        warn(f"The sweep {name!r} is in the renamed folder {renamed[0]}. Its usual name is {usual.name}.")
    return renamed[0] if renamed else usual


def folders_by_name(store: Path, on_error: Callable[[str], None] = warn) -> dict[str, list[Path]]:
    """Return the folders that claim each name. One that cannot be read is reported, and left out."""
    folders: dict[str, list[Path]] = {}
    for path in sorted(store.glob(f"sweeps/*/{DESCRIPTION}")):
        try:
            folders.setdefault(_name_in(path), []).append(path.parent)
        except (InputError, RunError, OSError) as error:
            on_error(str(error))
    return folders


def _name_in(path: Path) -> str:
    match read_json(path):
        case {"sweep": {"name": str(name)}}:
            return name
    raise damaged(path, "it names no sweep")
