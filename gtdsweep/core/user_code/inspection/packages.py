"""Digests of files and of installed packages, which may be upgraded or edited in place."""

import hashlib
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path

from gtdsweep.core.files.cache import cached
from gtdsweep.core.user_code.import_stamps import Stamp, stamp
from gtdsweep.core.user_code.inspection.libraries import STABLE, is_installed

# We run on these ourselves, and what they compute changes only by rounding.
TRUSTED = STABLE | {"scipy", "numba", "llvmlite"}
# These import many packages that only their optional parts need.
SELF_CONTAINED = {"gymnasium", "pandas", "pyarrow", "matplotlib"}
_IMPORT = re.compile(rb"^(?:from|import) +(\w+)", re.MULTILINE)


def file_digest(path: str | Path) -> str:
    return _file_digest(Path(path).absolute(), stamp(path))


def with_dependencies(packages: Iterable[str]) -> dict[str, str]:
    """Return a digest of each package's files, and likewise for those that it imports as it loads."""
    digests, names = dict[str, str](), list(packages)
    for name in names:  # the list grows as imports are met
        if name not in digests and name not in TRUSTED:
            digests[name], *imported = _summary(name).split()
            names += [] if name in SELF_CONTAINED else imported
    return dict(sorted(digests.items()))


@lru_cache(maxsize=10_000)
def _file_digest(path: Path, _: Stamp) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _summary(package: str) -> str:
    """Return its digest, and then the names that it imports. Only after a change are its files read."""
    files = sorted(_files(package))

    def read() -> bytes:
        sources = (Path(path).read_bytes() for _, path, _ in files if path.endswith(".py"))
        imported = {name for source in sources for name in _IMPORT.findall(source)}
        contents = _digest([(name, file_digest(path)) for name, path, _ in files])
        return b" ".join([contents.encode(), *sorted(imported)])

    return cached(f"package-{_digest(files)}", read).decode()


def _files(package: str) -> Iterator[tuple[str, str, Stamp]]:
    """Yield each file's place in the package, its path and its stamp."""
    try:
        spec = find_spec(package)
    except (ImportError, ValueError):  # it was made in memory
        return
    if spec and spec.submodule_search_locations is None and Path(spec.origin or "").is_file():
        yield "", str(spec.origin), stamp(str(spec.origin))
    roots = (spec and spec.submodule_search_locations) or ()
    # Any folder on Python's path passes for a namespace package, even one that holds results.
    for root in roots if spec and spec.origin else filter(is_installed, roots):
        for folder, inner, names in os.walk(root):
            inner[:] = [name for name in inner if name != "__pycache__"]
            for path in (f"{folder}/{name}" for name in names):
                with suppress(OSError):  # a broken link
                    yield path.removeprefix(root), path, stamp(path)


def _digest(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()
