"""Finding modules that are no longer in memory what their files say."""

import io
import os
import sys
import time
import warnings
from collections.abc import Iterable, Iterator
from contextlib import chdir, redirect_stderr, redirect_stdout, suppress
from functools import cache, lru_cache
from pathlib import Path
from types import CodeType, FunctionType, ModuleType

from gtdsweep.core.exceptions import InputError
from gtdsweep.core.user_code.blame import is_users_file
from gtdsweep.core.user_code.import_stamps import Stamp, stamp, stamped
from gtdsweep.core.user_code.inspection.bytecode import listing
from gtdsweep.core.user_code.inspection.import_graph import SCRIPTS, users_file, with_imports
from gtdsweep.core.user_code.inspection.libraries import (
    CACHED_FUNCTION,
    TRUSTED,
    is_library,
    with_dependencies,
)
from gtdsweep.core.user_code.inspection.reach import Reach

_START_UP_NS = 20_000_000  # Python imports nothing of the user's sooner than this


def bring_up_to_date(thing: object, reach: Reach | None = None) -> bool:
    """Refuse code that has been edited since it was imported, and empty caches, which hide what was read.

    Return whether any cache held something.
    """
    reach = reach or Reach(None, thing if callable(thing) or hasattr(thing, "step") else None)
    libraries = {name for name, module in _modules() if not is_users_file(vars(module)["__file__"])}
    packages = with_dependencies(reach.packages | {reach.package} & libraries)
    installed = {name: module for name, module in _modules() if name.partition(".")[0] in packages}
    for name, module in installed.items():
        if _has_another_stamp(module):
            raise InputError(
                f"The package {name.partition('.')[0]} has been changed since it was imported, so its old "
                "code would run. Restart Python."
            )
    refuse_outdated(_used_modules(thing, reach))
    for function in reach.functions:
        if _is_replaced(function):
            raise InputError(
                f"{function.__qualname__} comes from {function.__code__.co_filename} as it was before an "
                f"edit. Import it again from {function.__module__}, and make again whatever holds it."
            )
    in_packages = (value for module in installed.values() for value in list(vars(module).values()))
    caches = (each for each in (*reach.caches, *in_packages) if type(each) is CACHED_FUNCTION)
    filled = [each for each in caches if each.cache_info().currsize]
    for each in filled:
        each.cache_clear()
    return bool(filled)


def refuse_outdated(names: Iterable[str]) -> None:
    """Look at these modules of the user's, and at all that they import."""
    used = with_imports(names)
    newest = max((stamp(users_file(name))[0] for name in used), default=0)
    if outdated := [name for name in used if _is_outdated(name, newest)]:
        stale = [name for name in used if set(outdated) & set(with_imports([name]))]
        raise InputError(
            f"Your module {outdated[0]}, or one that it imports, has been edited since it was imported, so "
            f"its old code would run. Restart Python, or call importlib.reload on {', then '.join(stale)}, "
            "and import your names again."
        )


def edited(names: list[str]) -> list[str]:
    """Return those that are known to be older than their own file, or that of a module that they import."""
    newer = {name for name in names if users_file(name) and _has_another_stamp(sys.modules[name])}
    return [name for name in names if newer and newer & set(with_imports([name]))]


def _is_outdated(name: str, newest: int) -> bool:
    """A module's settings may have been changed in memory, so it is compared only if its files are newer."""
    if _has_another_stamp(module := sys.modules[name]):
        return True
    known = stamped(module.__spec__)
    if newest <= (since := known[0] if known else _process_start()):
        return False
    files = [users_file(each) for each in with_imports([name]) if each != name or not known]
    return any(stamp(file)[0] > since for file in files) and _differs_from_its_file(module)


def _has_another_stamp(module: ModuleType) -> bool:
    with suppress(OSError):  # code whose file is gone has no newer form
        if known := stamped(spec := vars(module).get("__spec__")):
            return known[1] != stamp(spec.origin)  # type: ignore[union-attr]
    return False


def _differs_from_its_file(module: ModuleType) -> bool:
    held, quiet = vars(module), io.StringIO()
    fresh = {name: value for name, value in held.items() if name.startswith("__")}
    try:
        with redirect_stdout(quiet), redirect_stderr(quiet), warnings.catch_warnings(), chdir(Path.cwd()):
            exec(compile(Path(held["__file__"]).read_bytes(), held["__file__"], "exec"), fresh)
    except (Exception, SystemExit):
        return True
    names = [name for name in fresh if not name.startswith("__")]
    then, now = (Reach(None, tuple(each.get(name) for name in names)) for each in (held, fresh))
    return then.digest != now.digest


def _is_replaced(function: FunctionType) -> bool:
    """Reloading a module leaves its old functions with whoever holds them."""
    code, module = function.__code__, function.__globals__
    file = users_file(module.get("__name__", ""))
    if file != code.co_filename or vars(sys.modules[module["__name__"]]) is not module:
        return False
    # A tool such as pytest compiles a file in its own way, so only a newer file is evidence.
    return stamp(file)[0] > _process_start() and repr(listing(code)) not in _listings(file, stamp(file))


@lru_cache(maxsize=100)
def _listings(file: str, _: Stamp) -> set[str]:
    codes = [compile(Path(file).read_bytes(), file, "exec")]
    for code in codes:  # the list grows as inner functions are met
        codes += [each for each in code.co_consts if isinstance(each, CodeType)]
    return {repr(listing(code)) for code in codes}


def _used_modules(thing: object, reach: Reach) -> set[str]:
    """A script or a notebook uses only those of its modules from which the code takes a name."""
    users = {name: vars(module) for name, module in _modules() if is_users_file(vars(module)["__file__"])}
    names = reach.modules | {name for name, held in users.items() if id(thing) in map(id, held.values())}
    for function in reach.functions:
        scope = function.__globals__
        if users.get(name := scope.get("__name__", "")) is scope and name not in SCRIPTS:
            names.add(name)
        elif name in SCRIPTS:
            for key in scope.keys() & reach.places.keys():
                is_librarys = isinstance(value := scope[key], type) and is_library(value, "")
                if not (is_librarys or isinstance(value, ModuleType | FunctionType)):  # those say their home
                    names.update(each for each, held in users.items() if held.get(key, held) is value)
    return names


def _modules() -> Iterator[tuple[str, ModuleType]]:
    """Yield those that have files. A lazy module is of another class, and must not be woken."""
    for name, module in list(sys.modules.items()):
        is_ours = name.partition(".")[0] in TRUSTED
        if not is_ours and type(module) is ModuleType and isinstance(vars(module).get("__file__"), str):
            yield name, module


@cache
def _process_start() -> int:
    """Return a time before any of the user's modules was imported, as closely as the system says."""
    try:
        ticks = int(Path("/proc/self/stat").read_text().rpartition(")")[2].split()[19])
        age = time.clock_gettime(time.CLOCK_BOOTTIME) - ticks / os.sysconf("SC_CLK_TCK")
    except OSError:
        import subprocess

        elapsed = subprocess.check_output(["ps", "-o", "etime=", "-p", str(os.getpid())], text=True)
        parts = reversed(elapsed.replace("-", ":").split(":"))
        age = sum(int(part) * unit for part, unit in zip(parts, (1, 60, 3600, 86400), strict=False))
    return time.time_ns() - int(age * 1e9) + _START_UP_NS
