"""Noting the variables, files and modules that a user's code, and the libraries that it calls, read."""

import builtins
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from functools import cache, partial, partialmethod
from importlib import _bootstrap
from pathlib import Path
from types import FrameType
from typing import Any, NamedTuple

from gtdsweep.core.user_code.blame import is_users_file, replaced
from gtdsweep.core.user_code.inspection.libraries import SELF_CONTAINED, TRUSTED
from gtdsweep.core.user_code.reads import FOLDER, NAMED, PATH, UNKNOWN, VARIABLE, VARIABLES, Reads, Watch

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

_listeners: list[Watch] = []  # only the innermost hears
_openers: ContextVar[tuple[set["Opened"], ...]] = ContextVar("openers", default=())


class Opened(NamedTuple):
    path: Path  # absolute
    given: Path  # as the code spelled it


@contextmanager
def watching(reads: Reads, named: Iterable[str] | None = None) -> Iterator[None]:
    """Add to `reads` what the user's code reads in the block.

    Code that can open files unheard gives those that it has `named`. Any file that a variable names is added.
    """
    with ExitStack() as stack:
        watch = Watch(reads, stack, is_deaf=named is not None)
        for path in named or ():
            watch.reads(NAMED, path)
        stack.callback(watch.settle)
        _add_audit_hook()
        for owner, name, hook in () if _listeners else _HOOKS:
            bind: Callable = partialmethod if isinstance(owner, type) else partial
            stack.enter_context(replaced(owner, name, bind(hook, getattr(owner, name))))
        _listeners.append(watch)
        stack.callback(_listeners.remove, watch)
        yield


@contextmanager
def files_opened() -> Iterator[list[Opened]]:
    """Yield a list that, once the block ends, has each file of the user's that anything read in it."""
    _add_audit_hook()
    heard, files = set[Opened](), list[Opened]()
    token = _openers.set((*_openers.get(), heard))
    try:
        yield files
    finally:
        _openers.reset(token)
    for each in sorted(heard):
        name = str(each.path)
        if not name.startswith(("/proc/", "/sys/")) and each.path.is_file() and is_users_file(name):
            files.append(each)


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
    for heard in _openers.get() if event == "open" else ():
        path, _, flags = arguments
        if not isinstance(path, int) and flags & os.O_ACCMODE == os.O_RDONLY:
            given = Path(os.fsdecode(path))
            heard.add(Opened(given.absolute(), given))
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

# Python audits none of what follows, so each hook stands in for an `original`. Methods take it after self.


def _getting_a_variable(variables: Any, original: Callable, name: Any) -> Any:
    if _is_heard(through_libraries=not _OF_THE_PROCESS.match(str(name))):
        _listeners[-1].reads(VARIABLE, name)
    return original(variables, name)


def _listing_variables(variables: Any, original: Callable) -> Any:
    if _is_heard():
        _listeners[-1].reads(VARIABLES, "all")
    return original(variables)


def _looking_for_a_file(original: Callable, path: Any, *others: Any, **keywords: Any) -> Any:
    if "realpath" not in sys._getframe(1).f_code.co_name and _is_heard():  # that looks at each parent
        _listeners[-1].reads(PATH, path)
    return original(path, *others, **keywords)


def _handing_to_c(package: str, original: Callable, path: Any) -> Any:
    result = original(path)
    if _package(sys._getframe(1)) == package and _is_heard():
        _listeners[-1].opens(result, os.O_RDWR)
    return result


def _importing(
    original: Callable, name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
) -> Any:
    load = partial(original, name, globals, locals, fromlist, level)
    return _imported(name, level, sys._getframe(1), load) if _is_heard() else load()


def _importing_by_name(original: Callable, name: str, package: Any = None, level: int = 0) -> Any:
    load, caller = partial(original, name, package, level), sys._getframe(1).f_back  # of `import_module`
    is_heard = _listeners and caller and is_users_file(caller.f_code.co_filename)
    return _imported(name, level, caller, load) if caller and is_heard else load()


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
