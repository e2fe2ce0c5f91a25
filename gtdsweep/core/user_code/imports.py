"""Importing a user's modules afresh, so that an edit to them, or to data that they read, takes effect.

They are left out of `sys.modules` afterwards. That also makes cloudpickle send their code to workers,
which then need no copy of the files.
"""

import builtins
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib import invalidate_caches
from importlib.machinery import EXTENSION_SUFFIXES, ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

from gtdsweep.core.notices import warn
from gtdsweep.core.user_code.blame import is_users_file, replaced
from gtdsweep.core.user_code.import_stamps import StampingFinder
from gtdsweep.core.user_code.inspection.import_graph import SCRIPTS, with_imports
from gtdsweep.core.user_code.inspection.outdated import edited, refuse_outdated

FILE_PREFIX = "gtdsweep_user_"  # starts the module name of a file that is run by its path


@contextmanager
def project_imports(folder: Path, package: str) -> Iterator[list[ModuleType]]:
    """Let code import `package` and its neighbours in `folder` afresh, and list those afterwards.

    A module from elsewhere that the user has imported may hold their settings, so it is run again only
    once its file, or that of a module that it imports, has been edited.
    """

    def in_project(name: str) -> bool:
        top = _top(name)
        here = f"{folder}/{top}"  # as text, since Path is slow for thousands of modules
        return top.startswith(FILE_PREFIX) or any(
            top == package or place in (here, f"{here}.py") or place.startswith(f"{here}/")
            for place in _places(name)
        )

    stale = set(map(_top, _users_modules(edited(list(sys.modules)))))
    earlier = _take([name for name in list(sys.modules) if in_project(name) or _top(name) in stale])
    modules: list[ModuleType] = []
    sys.path.insert(0, str(folder))
    try:
        with passing_imports():
            try:
                yield modules
            finally:
                modules += _take([name for name in list(sys.modules) if in_project(name)]).values()
    finally:
        with suppress(ValueError):
            sys.path.remove(str(folder))
        sys.modules.update(earlier)


@contextmanager
def passing_imports() -> Iterator[None]:
    """Forget those of the user's modules that the block imports, wherever they lie."""
    before, asked_for, original = set(sys.modules), set[str](), builtins.__import__

    # No finder hears of a module that is already imported.
    def noting(name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0) -> Any:
        asked_for.update([] if level else [_top(name)])
        return original(name, globals, locals, fromlist, level)

    with _from_source(), replaced(builtins, "__import__", noting):
        yield
    kept = sorted(_users_modules([*asked_for & before]))
    refuse_outdated(name for name in before if _top(name) in kept)
    for name in kept:
        warn(
            f"Your module {name} was already imported, so it is used as it is in memory. If any data that it "
            f"read has changed since, call importlib.reload({name}) and submit again."
        )


@contextmanager
def late_imports(folder: Path) -> Iterator[None]:
    """Let running code import its neighbours in `folder`, and forget the user's modules afterwards."""
    if is_new := str(folder) not in sys.path:
        sys.path.append(str(folder))
    try:
        with _from_source():
            yield
    finally:
        if is_new:
            sys.path.remove(str(folder))


def own_files(package: str) -> list[str]:
    """Return the files of a package's modules that are in memory, or none if it is a library."""
    names = _users_modules([name for name in list(sys.modules) if _top(name) == package])
    return [place for name in names for place in _places(name) if place.endswith(".py")]


def imported_since(before: set[str], package: str) -> set[str]:
    """Name the user's `file.py` and `folder/` behind the newer modules, wherever they lie, but `package`."""
    tops = set(map(_top, _users_modules(with_imports(sys.modules.keys() - before))))
    others = (top for top in tops - {package} if not top.startswith(FILE_PREFIX))
    return {top + ("/" if hasattr(sys.modules.get(top), "__path__") else ".py") for top in others}


@contextmanager
def _from_source() -> Iterator[None]:
    before = set(sys.modules)
    invalidate_caches()
    first = min(i for i, each in enumerate(sys.meta_path) if each in (StampingFinder, PathFinder))
    sys.meta_path.insert(first, _SourceLoader)
    try:
        yield
    finally:
        sys.meta_path.remove(_SourceLoader)
        for name in _take(_users_modules(list(sys.modules.keys() - before))):
            parent, _, child = name.rpartition(".")
            if parent in sys.modules:  # or `from parent import child` would still find it
                vars(sys.modules[parent]).pop(child, None)


class _SourceLoader(SourceFileLoader):
    """Python trusts bytecode by its source's size and second, so after a quick edit it runs the old code."""

    def get_code(self, fullname: str) -> CodeType:
        return self.source_to_code(self.get_data(self.path), self.path)

    @staticmethod
    def find_spec(name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        spec = StampingFinder.find_spec(name, path) if _top(name) != "gtdsweep" else None
        if not (spec and type(spec.loader) is SourceFileLoader and is_users_file(spec.loader.path)):
            return None
        spec.loader = _SourceLoader(name, spec.loader.path)
        return spec


def _users_modules(names: list[str]) -> list[str]:
    """Leave out libraries, and packages with compiled parts, which cannot be imported twice."""
    own = [name for name in names if any(_is_users(place, name) for place in _places(name))]
    tops = {_top(name) for name in own}
    related = [name for name in list(sys.modules) if _top(name) in tops]
    suffixes = tuple(EXTENSION_SUFFIXES)
    compiled = {_top(name) for name in related for place in _places(name) if place.endswith(suffixes)}
    return [name for name in own if _top(name) not in compiled]


def _is_users(file: str, name: str) -> bool:
    if not is_users_file(file):
        return False
    place = Path(file)
    # `pip install --target` puts libraries in a folder of any name, beside their metadata.
    root = next((part.parent for part in (place, *place.parents) if part.stem == _top(name)), place.parent)
    return not any(root.glob("*.dist-info"))


def _places(name: str) -> list[str]:
    """Return a module's file, or a bare package's folders. One that was made in memory has neither."""
    if _top(name) in ("gtdsweep", *SCRIPTS):
        return []
    # A lazy module must not be woken by a look at its attributes.
    module = sys.modules.get(name)
    contents = object.__getattribute__(module, "__dict__") if issubclass(type(module), ModuleType) else {}
    if isinstance(file := contents.get("__file__"), str):
        return [file]
    with suppress(KeyError, TypeError):  # a bare package has no folders while its parent is set aside
        return list(contents.get("__path__", ()))
    return []


def _take(names: list[str]) -> dict[str, ModuleType]:
    return {name: sys.modules.pop(name) for name in names}


def _top(name: str) -> str:
    return name.partition(".")[0]
