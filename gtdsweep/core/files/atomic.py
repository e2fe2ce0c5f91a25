"""Files that appear whole or not at all, and locks that the system frees however their process ends."""

import errno
import os
import re
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, BinaryIO

from gtdsweep.core.exceptions import RunError

PARTIAL = ".partial"
_UNSUPPORTED = (errno.ENOSYS, errno.ENOLCK, errno.ENOTSUP)  # as on Lustre, or NFS with no lock daemon
_POLL_SECONDS = 0.05


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Yield a file that takes the place of `path` once it is complete and on the disk."""
    partial = path.with_name(f".{uuid.uuid4().hex}{PARTIAL}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        cause = error.strerror or error
        raise RunError(f"Cannot write {path}: {cause}. Nothing that was there before is lost.") from error
    finally:
        if partial.exists():
            partial.unlink()


def is_partial(path: Path) -> bool:
    """Whether it is what `replacing` leaves behind when it is killed."""
    return bool(re.fullmatch(rf"\.[0-9a-f]{{32}}\{PARTIAL}", path.name))


def write_atomically(path: Path, contents: bytes) -> None:
    with replacing(path) as file:
        file.write(contents)


@contextmanager
def locked(path: Path, timeout: float) -> Iterator[bool]:
    """Yield whether the lock is held, which it is not on a file system that has no locks.

    Raises `TimeoutError` if another process keeps it for `timeout` seconds.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a") as file:
        yield _acquire(file, time.monotonic() + timeout)


def _acquire(file: IO[str], deadline: float) -> bool:
    import fcntl  # Windows has none, and gets its own message

    while True:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return True
        except BlockingIOError:
            if time.monotonic() > deadline:
                raise TimeoutError(f"Another process holds {file.name}.") from None
            time.sleep(_POLL_SECONDS)
        except OSError as error:
            if error.errno in _UNSUPPORTED:
                return False
            raise
