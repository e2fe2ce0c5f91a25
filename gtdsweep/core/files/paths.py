"""Paths as users type them, and the files that they ask for: tables, figures and pages."""

import os
import re
import stat
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import count
from os import PathLike
from pathlib import Path
from typing import BinaryIO

from gtdsweep.core.exceptions import InputError
from gtdsweep.core.files.atomic import replacing, write_atomically
from gtdsweep.core.notices import notify


def expanded(path: str | os.PathLike[str]) -> Path:
    """Expand `~` as a shell does. `Path.expanduser` would raise on a name such as `~draft.csv`."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


def checked_output(output: str | PathLike[str], suffixes: Sequence[str]) -> Path:
    path = expanded(output)
    if path.suffix.lower() not in suffixes:
        raise InputError(f"Cannot write {path}: its name must end in {' or '.join(suffixes)}.")
    target = Path(os.path.realpath(path))  # `Path.resolve` would raise on a loop of links
    if not target.parent.is_dir():
        raise InputError(f"Cannot write {path}: there is no folder {target.parent}.")
    if target.is_symlink():
        raise InputError(f"Cannot write {path}: it is a link that leads back to itself.")
    if path.is_dir():
        raise InputError(f"Cannot write {path}: it is a folder.")
    if path.exists() and not os.access(path, os.W_OK):
        raise InputError(f"Cannot write {path}: it is read-only.")
    return path


def default_output(name: str, mark: str) -> str:
    """A name that the user did not choose may only replace an earlier output, which has the `mark` in it."""
    if _lacks(Path(name), mark):
        raise InputError(f"{name} exists, and may be your own. Name the file to write with --output.")
    return name


def back_up_unless_marked(path: Path, mark: str) -> None:
    """For a default name whose earlier output need not have the `mark`, so that a refusal may be needless."""
    if _lacks(path, mark):
        names = (path.with_stem(f"{path.stem}.backup-{number}") for number in count(1))
        backup = next(each for each in names if not os.path.lexists(each))
        write_atomically(backup, path.read_bytes())
        notify(f"{path} may be your own, so it is kept as {backup}.")


def _lacks(path: Path, mark: str) -> bool:
    return path.is_file() and bool(contents := path.read_bytes()) and mark.encode() not in contents


@contextmanager
def exporting(path: Path) -> Iterator[BinaryIO]:
    """Yield a file that replaces `path` only once it is whole. Links to it, and its permissions, are kept."""
    earlier = path.stat() if path.exists() else None
    if earlier and not stat.S_ISREG(earlier.st_mode):  # a pipe or a device must not become a file
        with path.open("wb") as stream:
            yield stream
        return
    with replacing(Path(os.path.realpath(path))) as file:
        if earlier:
            # Only root may give a file away, and some file systems have no owners or modes.
            for owners in ((-1, earlier.st_gid), (earlier.st_uid, -1)):
                with suppress(OSError):
                    os.fchown(file.fileno(), *owners)
            with suppress(OSError):
                os.fchmod(file.fileno(), stat.S_IMODE(earlier.st_mode))
        yield file


def file_stem(name: str) -> str:
    """Return a sweep's name in a form that can name a file in the working folder."""
    return re.sub(r"[^\w.]+", "-", name).strip("-.")[:60] or "sweep"
