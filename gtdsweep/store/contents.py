"""What gtdsweep writes in a sweep's folder. Anything else there is the user's, and is never touched."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Literal, get_args

import pyarrow as pa
import pyarrow.parquet as pq

from gtdsweep.core.files.atomic import is_partial
from gtdsweep.store.folders import DESCRIPTION
from gtdsweep.store.migration import Columns
from gtdsweep.store.parquet import DamagedFile, ForeignFile, read_rows

Shelf = Literal["cells", "curves"]

LOCK, OUTCOME, STAMP, TRACKERS = "lock", "outcome.json", "tracked", "trackers"
DELETING = "sweep.deleting"  # the description of a sweep whose deletion has begun

_AT_THE_TOP = (DESCRIPTION, DELETING, LOCK, OUTCOME, STAMP, TRACKERS)
_ROWS = re.compile(r"[0-9a-f]{32}\.(parquet|damaged)")
_KEY = re.compile(r"[0-9a-f]{24}")
_OF_A_FILE_BROWSER = re.compile(r"\.DS_Store|\._.+|Thumbs\.db|desktop\.ini")


def shelved(folder: Path) -> list[Path]:
    """Return the Parquet files on a sweep's shelves, whoever wrote them."""
    return sorted(path for shelf in get_args(Shelf) for path in folder.glob(f"{shelf}/*/*.parquet"))


def is_named_as_rows(path: Path) -> bool:
    return bool(_ROWS.fullmatch(path.name) and _KEY.fullmatch(path.parent.name))


def holds_our_rows(path: Path) -> bool:
    """Whether a sweep wrote a file on a shelf. It may have been damaged since."""
    try:
        if is_named_as_rows(path):
            read_rows(path, (), {}, Columns())
            return True
    except DamagedFile:
        return True
    except ForeignFile:
        pass
    return False


def is_sound(path: Path) -> bool:
    """Whether every column of a Parquet file passes its checksums."""
    try:
        with pq.ParquetFile(path, page_checksum_verification=True) as file:
            return len(file.read()) == file.metadata.num_rows
    except (pa.ArrowException, OSError, ValueError):
        return False


def everything_in(folder: Path) -> Iterator[Path]:
    """Yield a folder's contents before the folder itself. A link within it is not followed."""
    for path in sorted(folder.iterdir()):
        if path.is_dir() and not path.is_symlink():
            yield from everything_in(path)
        yield path


def is_users(path: Path, folder: Path) -> bool:
    """Whether to delete this from a sweep's folder would lose something that gtdsweep did not write."""
    if path.is_symlink():
        return True
    if path.is_dir() or is_partial(path) or _OF_A_FILE_BROWSER.fullmatch(path.name):
        return False
    match path.relative_to(folder).parts:
        case [name]:
            return name not in _AT_THE_TOP
        case [shelf, _, _] if shelf in get_args(Shelf):
            return not holds_our_rows(path)
    return True
