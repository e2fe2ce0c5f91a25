"""Noting the variables, files and modules that a user's code, and the libraries that it calls, read."""

import builtins
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from importlib import _bootstrap
from pathlib import Path
from types import FrameType
from typing import Any

from gtdsweep.core.files.cache import cache_folder
from gtdsweep.core.user_code.blame import is_users_file
from gtdsweep.core.user_code.imports import late_imports, own_files
from gtdsweep.core.user_code.inspection.libraries import is_installed
from gtdsweep.core.user_code.inspection.packages import SELF_CONTAINED, TRUSTED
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
# What these read decides how they load, compile or print, and not what is computed.
_QUIET = {
    "importlib", "_frozen_importlib", "_frozen_importlib_external", "inspect", "logging", "warnings",
    "_py_warnings", "traceback", "tempfile", "gettext", "locale", "platform", "sysconfig", "numba",
    "llvmlite", "threadpoolctl", "tqdm", "rich",
}  # fmt: skip
# Ray sets these on each worker. To a library they say where to compute.
_OF_THE_PROCESS = re.compile(r"RAY_|.*_(THREADS|VISIBLE_DEVICES)$")
_UNCHECKABLE = {
    **dict.fromkeys(["subprocess.Popen", "os.system", "os.posix_spawn", "os.fork"], "another program"),
    "socket.connect": "the network",
    "builtins.input": "the keyboard",
}

followed: set[str] = set()  # the installed packages whose reads count as the user's


_listeners: list["_Watch"] = []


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
        with _listening(watch):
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


@contextmanager
def _listening(listener: _Watch) -> Iterator[None]:
    """Only the innermost listener hears."""
    with ExitStack() as stack:
        if not _listeners:
            _add_audit_hook()
            for owner, name, hook in _HOOKS:
                stack.enter_context(replaced(owner, name, hook(getattr(owner, name))))
        _listeners.append(listener)
        stack.callback(_listeners.remove, listener)
        yield


@contextmanager
def replaced(owner: object, name: str, value: object) -> Iterator[None]:
    """As `unittest.mock.patch.object` does, which is slow to import."""
    original = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, original)


def _is_heard(through_libraries: bool = True) -> bool:
    """Whether the user's code led to the hook that asks."""
    frame: FrameType | None = sys._getframe(1).f_back
    is_followed, is_plain = False, bool(_listeners)
    while _listeners and frame and (package := _package(frame)) != "gtdsweep":
        if is_users_file(frame.f_code.co_filename):
            return True
        if package in _QUIET or not (through_libraries or package in sys.stdlib_module_names):
            return False
        is_followed, is_plain = is_followed or package in followed, is_plain and package in TRUSTED
        frame = frame.f_back
    return is_followed or (is_plain and frame is None)  # the second is a thread that was given `open`, say


def _package(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__")).partition(".")[0]


@cache
def _add_audit_hook() -> None:
    sys.addaudithook(_audit)  # it cannot be removed


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    if event not in _EVENTS or not _is_heard():
        return
    if event == "open":
        _listeners[-1].opens(arguments[0], arguments[2])
    elif event == "os.mkdir":
        _listeners[-1].opens(arguments[0], os.O_WRONLY)
    elif event == "sqlite3.connect":
        path = os.fsdecode(arguments[0]).removeprefix("file:").partition("?")[0]
        for each in (path, f"{path}-wal") if path not in ("", ":memory:") else ():
            _listeners[-1].opens(each, os.O_RDWR)
    elif event in _UNCHECKABLE:
        _listeners[-1].reads(UNKNOWN, _UNCHECKABLE[event])
    else:
        _listeners[-1].reads(FOLDER, arguments[0] or ".")


_EVENTS = {"open", "os.mkdir", "sqlite3.connect", "os.listdir", "os.scandir", *_UNCHECKABLE}

# Python audits none of what follows.


def _getting_a_variable(original: Callable[..., Any]) -> Callable[..., Any]:
    def hook(variables: Any, name: Any) -> Any:
        if _is_heard(through_libraries=not _OF_THE_PROCESS.match(str(name))):
            _listeners[-1].reads(VARIABLE, name)
        return original(variables, name)

    return hook


def _listing_variables(original: Callable[..., Any]) -> Callable[..., Any]:
    def hook(variables: Any) -> Any:
        if _is_heard():
            _listeners[-1].reads(VARIABLES, "all")
        return original(variables)

    return hook


def _looking_for_a_file(original: Callable[..., Any]) -> Callable[..., Any]:
    def hook(path: Any, *others: Any, **keywords: Any) -> Any:
        if "realpath" not in sys._getframe(1).f_code.co_name and _is_heard():  # that looks at each parent
            _listeners[-1].reads(PATH, path)
        return original(path, *others, **keywords)

    return hook


def _handing_to_c(package: str, original: Callable[..., Any]) -> Callable[..., Any]:
    def hook(path: Any) -> Any:
        result = original(path)
        if _package(sys._getframe(1)) == package and _is_heard():
            _listeners[-1].opens(result, os.O_RDWR)
        return result

    return hook


def _importing(original: Callable[..., Any]) -> Callable[..., Any]:
    def hook(name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0) -> Any:
        load = partial(original, name, globals, locals, fromlist, level)
        return _imported(name, level, sys._getframe(1), load) if _is_heard() else load()

    return hook


def _importing_by_name(original: Callable[..., Any]) -> Callable[..., Any]:
    def hook(name: str, package: Any = None, level: int = 0) -> Any:
        load, caller = partial(original, name, package, level), sys._getframe(1).f_back  # of `import_module`
        is_heard = _listeners and caller and is_users_file(caller.f_code.co_filename)
        return _imported(name, level, caller, load) if caller and is_heard else load()

    return hook


def _imported(name: str, level: int, caller: FrameType, load: Callable[[], Any]) -> Any:
    if not (is_users_file(caller.f_code.co_filename) or _package(caller) in followed - SELF_CONTAINED):
        return load()
    package = _package(caller) if level else name.partition(".")[0]
    return _listeners[-1].imports(package, caller.f_code.co_filename, load)


_HOOKS: list[tuple[object, str, Callable[..., Any]]] = [
    (type(os.environ), "__getitem__", _getting_a_variable),
    (type(os.environ), "__iter__", _listing_variables),
    *((os, name, _looking_for_a_file) for name in ("stat", "lstat", "access")),
    # These libraries open files in C, but first pass each path through one Python function.
    (os.path, "expanduser", partial(_handing_to_c, "pyarrow")),
    (os, "fsencode", partial(_handing_to_c, "h5py")),
    (builtins, "__import__", _importing),
    (_bootstrap, "_gcd_import", _importing_by_name),
]
