"""Files that appear whole or not at all."""

import os
import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from gtdsweep.core.exceptions import RunError

PARTIAL = ".partial"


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
