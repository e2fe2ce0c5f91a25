"""Things that are slow to make, kept on disk between runs.

The cache only saves time. A file that is missing, damaged or unreadable is made again, and one that cannot be
written is not kept. Files appear whole, so there are no locks, and the folder can be deleted at any time.
"""

import hashlib
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from gtdsweep.core.exceptions import RunError
from gtdsweep.core.files.atomic import write_atomically

_CHECKSUM_BYTES = 32


def cached(name: str, make: Callable[[], bytes]) -> bytes:
    """Return what `make` returns, calling it only if needed. The name must say all that decides the bytes."""
    if (contents := recall(name)) is None:
        keep(name, contents := make())
    return contents


def recall(name: str) -> bytes | None:
    with suppress(OSError, RuntimeError):  # the second means that there is no home folder
        data = _path(name).read_bytes()
        if data[:_CHECKSUM_BYTES] == _checksum(name, contents := data[_CHECKSUM_BYTES:]):
            return contents
    return None


def keep(name: str, contents: bytes) -> None:
    with suppress(OSError, RunError, RuntimeError):
        write_atomically(_path(name), _checksum(name, contents) + contents)


def cache_folder() -> Path:
    return Path(os.environ.get("GTDSWEEP_CACHE") or "~/.cache/gtdsweep").expanduser()


def _path(name: str) -> Path:
    return cache_folder() / "checked" / name


def _checksum(name: str, contents: bytes) -> bytes:
    return hashlib.sha256(name.encode() + b"\0" + contents).digest()
