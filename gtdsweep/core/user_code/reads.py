"""What code has read from outside itself: the name of each source, with a digest of what it held.

A source is a kind and a name, as in "variable BONUS". What it held is never kept.
"""

import hashlib
import os
import secrets
import stat
import sys
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from gtdsweep.core.files.cache import cache_folder
from gtdsweep.core.user_code.imports import late_imports, own_files
from gtdsweep.core.user_code.inspection.libraries import TRUSTED, file_digest, is_installed, with_dependencies

Reads = dict[str, str]
StoredReads = tuple[tuple[str, str], ...]  # the items of `Reads`, in order

VARIABLE, VARIABLES, FILE, PATH, FOLDER = "variable", "variables", "file", "path", "folder"
MODULE, PACKAGE = "module", "package"
NAMED = "named"  # a file that the code names, and may have had a library open unheard
UNKNOWN = "unknown"  # such as another program's output, which cannot be looked at again
UNSTEADY = "unsteady"  # in place of a digest, for a source that changed between two reads
# These may differ between two looks, or two nodes, with no harm: a named file may be a log.
LOOKED_AT_ONCE = (NAMED, PACKAGE, UNKNOWN)
_OF_THE_SYSTEM = ("/proc/", "/sys/", "/dev/null", "/dev/urandom", "/dev/std", "/etc/", "/usr/share/")
_ON_DISK = (FILE, NAMED, PATH, FOLDER)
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


class Watch:
    """What one block of code reads, which `settle` adds to what it read `earlier`."""

    def __init__(self, earlier: Reads, stack: ExitStack, is_deaf: bool) -> None:
        self._earlier, self._stack, self._is_deaf = earlier, stack, is_deaf
        self._reads: Reads = {}
        self._writable: set[str] = set()
        self._written: set[str] = set()
        self._made: set[str] = set()  # what these held before cannot matter
        self._in_memory: dict[str, bool] = {}  # for each package, whether it was before its first import here

    def reads(self, kind: str, name: Any) -> None:
        if isinstance(name, int) or (source := f"{kind} {(name := os.fsdecode(name))}") in self._reads:
            return
        if kind in _ON_DISK and (
            name in self._made or name.startswith((*_OF_THE_SYSTEM, f"{cache_folder()}/"))
        ):
            return
        if kind in _ON_DISK and is_installed(name):  # a package's own files are in its digest
            return
        if kind == VARIABLE and f"{VARIABLES} all" in self._reads:
            return
        if kind in LOOKED_AT_ONCE and source in self._earlier:
            return
        self._reads |= read_now([source])
        if kind == VARIABLE and self._is_deaf and os.path.isfile(value := os.environ.get(name, "")):  # noqa: PTH113
            self.reads(NAMED, value)

    def opens(self, path: Any, flags: int) -> None:
        if isinstance(path, int):
            return
        name, access = os.fsdecode(path), flags & os.O_ACCMODE
        if access != os.O_RDONLY:
            self._writable.add(name)
        if flags & (os.O_TRUNC | os.O_EXCL):
            self._made.add(name)
        if access == os.O_WRONLY:
            self._written.add(name)
        else:
            self.reads(FILE, name)

    def imports(self, package: str, importer: str, load: Callable[[], Any]) -> Any:
        if package in TRUSTED:
            return load()
        is_first, count = package not in self._in_memory, len(sys.modules)
        if is_first:
            self._in_memory[package] = package in sys.modules
            if not is_installed(importer) and package not in sys.modules:
                self._stack.enter_context(late_imports(Path(importer).parent))
        try:
            return load()
        finally:
            if is_first or len(sys.modules) != count:
                self._note_import(package, Path(importer).parent)

    def _note_import(self, package: str, folder: Path) -> None:
        if package not in sys.modules:
            self.reads(MODULE, package)
            for place in (package, f"{package}.py"):
                self.reads(PATH, folder / place)
        elif not (files := own_files(package)):
            self.reads(PACKAGE, package)
        elif self._in_memory[package]:
            self.reads(UNKNOWN, f"your module {package}, which it imports inside a function")
        else:
            for file in files:
                self.reads(FILE, file)

    def settle(self) -> None:
        """A file that the code itself has changed, such as a log, is no input."""
        reads = dict(self._reads)
        for source in differing({each: reads[each] for each in reads if kind_of(each) in _ON_DISK}):
            reads[source] = UNSTEADY
            if kind_of(source) == NAMED or name_of(source) in self._writable:
                del reads[source]
        merge(self._earlier, reads)
        for name in self._written:
            for each in (name, Path(name).absolute()):
                self._earlier.pop(f"{NAMED} {each}", None)
        # Nor is it an input whether a log, or its folder, was there before the code wrote to it.
        outputs = {place for name in self._written for place in (Path(name), *Path(name).parents)}
        for source in list(self._earlier) if outputs else ():
            if kind_of(source) == PATH and Path(name_of(source)) in outputs:
                del self._earlier[source]
