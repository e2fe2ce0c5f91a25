"""The files that a user's code reads as it runs."""

import hashlib
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from gtdsweep.core.user_code.blame import is_users_file

_NOT_DATA = (".py", ".pyc")
_SYSTEM_FOLDERS = ("/proc", "/sys")


class Opened(NamedTuple):
    path: Path  # absolute
    given: Path  # as the code spelled it


_listeners: ContextVar[tuple[set[Opened], ...]] = ContextVar("listeners", default=())


@contextmanager
def files_opened() -> Iterator[list[Opened]]:
    """Yield a list that, once the block ends, has each file of the user's that Python read in it."""
    _listen()
    heard, files = set[Opened](), list[Opened]()
    token = _listeners.set((*_listeners.get(), heard))
    try:
        yield files
    finally:
        _listeners.reset(token)
    files += [
        each
        for each in sorted(heard)
        if not any(map(each.path.is_relative_to, _SYSTEM_FOLDERS))
        and each.path.is_file()
        and is_users_file(str(each.path))
    ]


@contextmanager
def files_read() -> Iterator[list[str]]:
    """Yield a list that, once the block ends, has a digest of each data file among those."""
    digests: list[str] = []
    with files_opened() as opened:
        yield digests
    for path in {each.path for each in opened if each.path.suffix not in _NOT_DATA}:
        with path.open("rb") as file:
            digests.append(hashlib.file_digest(file, "sha256").hexdigest())
    digests.sort()


@cache
def _listen() -> None:
    sys.addaudithook(_note)  # a hook cannot be removed, so there is one, which is mostly idle


def _note(event: str, arguments: tuple[Any, ...]) -> None:
    for heard in _listeners.get() if event == "open" else ():
        path, _, flags = arguments
        if not isinstance(path, int) and flags & os.O_ACCMODE == os.O_RDONLY:
            given = Path(os.fsdecode(path))
            heard.add(Opened(given.absolute(), given))
