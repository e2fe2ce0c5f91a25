"""What code has read from outside itself: the name of each source, with a digest of what it held.

A source is a kind and a name, as in "variable BONUS". What it held is never kept.
"""

import hashlib
import os
import secrets
import stat
from collections.abc import Iterable, Mapping
from importlib.util import find_spec
from pathlib import Path

from gtdsweep.core.files.cache import cache_folder
from gtdsweep.core.user_code.inspection.packages import file_digest, with_dependencies

Reads = dict[str, str]
StoredReads = tuple[tuple[str, str], ...]  # the items of `Reads`, in order

VARIABLE, VARIABLES, FILE, PATH, FOLDER = "variable", "variables", "file", "path", "folder"
MODULE, PACKAGE = "module", "package"
NAMED = "named"  # a file that the code names, and may have had a library open unheard
UNKNOWN = "unknown"  # such as another program's output, which cannot be looked at again
UNSTEADY = "unsteady"  # in place of a digest, for a source that changed between two reads
# These may differ between two looks, or two nodes, with no harm: a named file may be a log.
LOOKED_AT_ONCE = (NAMED, PACKAGE, UNKNOWN)

_DESCRIPTIONS = {
    NAMED: "the file {}",
    VARIABLE: "the environment variable {}",
    VARIABLES: "all environment variables",
    PATH: "the path {}",
    UNKNOWN: "{}",
}


def kind_of(source: str) -> str:
    return source.partition(" ")[0]


def name_of(source: str) -> str:
    return source.partition(" ")[2]


def in_words(source: str) -> str:
    kind, _, name = source.partition(" ")
    return _DESCRIPTIONS.get(kind, f"the {kind} {{}}").format(name)


def portable(sources: Iterable[str]) -> list[str]:
    """Leave out whole paths. Code that has been moved or copied may read others in their place."""
    return [each for each in sources if not Path(name_of(each)).is_absolute()]


def as_key(reads: Iterable[tuple[str, str]], home: str) -> list[tuple[str, str]]:
    """Name files within the code's folder, so that those which have moved with it still match."""
    return sorted((each.replace(f" {home}/", " <home>/") if home else each, digest) for each, digest in reads)


def read_now(sources: Iterable[str]) -> Reads:
    return {source: _digest(source) for source in sorted(sources)}


def merge(reads: Reads, more: Mapping[str, str]) -> None:
    for source, digest in more.items():
        if reads.setdefault(source, digest) != digest and kind_of(source) not in LOOKED_AT_ONCE:
            reads[source] = UNSTEADY


def differing(reads: Mapping[str, str]) -> list[str]:
    """Return the sources that cannot be shown to hold what they held."""
    return [source for source, digest in read_now(reads).items() if digest != reads[source]]


def _digest(source: str) -> str:
    kind, _, name = source.partition(" ")
    try:
        held = _held(kind, name)
    except (OSError, ValueError):  # as the code found too
        held = None
    return hashlib.sha256(repr((kind, Path(name).name, held)).encode()).hexdigest()[:32]


def _held(kind: str, name: str) -> object:
    if kind == VARIABLE:
        return os.environ.get(name)
    if kind == VARIABLES:
        return sorted(os.environ.items())
    path = Path(name)
    if kind in (FILE, NAMED):  # a folder here is a data set in parts
        files = sorted(path.rglob("*")) if path.is_dir() else [path]
        return [(str(each.relative_to(path)), file_digest(each)) for each in files if each.is_file()]
    if kind == PATH:
        found = path.stat()
        return stat.S_IFMT(found.st_mode), stat.S_ISREG(found.st_mode) and found.st_size
    if kind == FOLDER:
        return sorted(each.name for each in path.iterdir() if not _is_by_product(each))
    if kind == MODULE:
        return find_spec(name) is not None
    if kind == PACKAGE:
        return with_dependencies([name])
    return secrets.token_hex() if kind == UNKNOWN else None


def _is_by_product(path: Path) -> bool:
    """Running a sweep makes bytecode, the cache and a store, perhaps in a folder that its code lists."""
    is_cache = path.name == "__pycache__" or path.absolute() == cache_folder().absolute()
    return is_cache or any(path.glob("sweeps/*/lock"))
