"""Noting what a user's code reads as it runs."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from gtdsweep.core.files.cache import cache_folder
from gtdsweep.core.user_code.imports import late_imports, own_files
from gtdsweep.core.user_code.inspection.libraries import is_installed
from gtdsweep.core.user_code.inspection.listening import listening
from gtdsweep.core.user_code.inspection.packages import TRUSTED
from gtdsweep.core.user_code.reads import (
    FILE,
    FOLDER,
    LOOKED_AT_ONCE,
    MODULE,
    NAMED,
    PACKAGE,
    PATH,
    UNKNOWN,
    UNSTEADY,
    VARIABLE,
    VARIABLES,
    Reads,
    differing,
    kind_of,
    merge,
    name_of,
    read_now,
)

_OF_THE_SYSTEM = ("/proc/", "/sys/", "/dev/null", "/dev/urandom", "/dev/std", "/etc/", "/usr/share/")
_ON_DISK = (FILE, NAMED, PATH, FOLDER)


@contextmanager
def watching(reads: Reads, named: Iterable[str] | None = None) -> Iterator[None]:
    """Add to `reads` what the user's code reads in the block.

    Code that can open files unheard gives those that it has `named`. Any file that a variable names is added.
    """
    with ExitStack() as stack:
        watch = _Watch(reads, stack, is_deaf=named is not None)
        for path in named or ():
            watch.reads(NAMED, path)
        stack.callback(watch.settle)
        with listening(watch):
            yield


class _Watch:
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
        if kind in _ON_DISK and (name in self._made or _is_not_data(name)):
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


def _is_not_data(name: str) -> bool:
    """A package's own files are in its digest."""
    return name.startswith((*_OF_THE_SYSTEM, f"{cache_folder()}/")) or is_installed(name)
