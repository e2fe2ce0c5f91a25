"""Locks that the operating system frees however their process ends, so that none is ever left over."""

import errno
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

_UNSUPPORTED = (errno.ENOSYS, errno.ENOLCK, errno.ENOTSUP)  # as on Lustre, or NFS with no lock daemon
_POLL_SECONDS = 0.05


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
