"""Which of the user's modules a file imports, however indirectly, by its text."""

import ast
import os
import sys
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import lru_cache
from importlib.util import resolve_name
from itertools import accumulate
from pathlib import Path
from types import ModuleType
from typing import TypeVar

from gtdsweep.core.user_code.blame import is_users_file
from gtdsweep.core.user_code.import_stamps import Stamp, stamp

SCRIPTS = ("__main__", "__mp_main__")  # which are edited while they run, and cannot be reloaded

Module = TypeVar("Module", str, Path)


def users_file(name: str) -> str:
    """Return the file of a module in memory, or nothing unless it is the user's."""
    module = sys.modules.get(name)
    file = (type(module) is ModuleType and name not in SCRIPTS and vars(module).get("__file__")) or ""
    return file if file.endswith(".py") and is_users_file(file) and Path(file).is_file() else ""


def with_imports(names: Iterable[str]) -> list[str]:
    """Return those that are the user's, each after the user's modules that it imports."""

    def imports(name: str) -> Iterable[str]:
        file = users_file(name)
        return filter(users_file, _imported_by(file, sys.modules[name].__package__, stamp(file)))

    return _reached(filter(users_file, sorted(names)), imports)


def imported_files(file: Path) -> list[Path]:
    """Return the files of the user's modules that a file imports, if those are in memory."""
    return [Path(users_file(name)) for name in with_imports(_imported_by(str(file), None, stamp(file)))]


def imported_beside(path: Path, seen: Iterable[str]) -> tuple[str, ...]:
    """Name what `folder/file.py` or `folder/package.module` imports from that folder, even in a function.

    What it was `seen` to import is added, since its text may not say where that is.
    """

    def files_of(module: str) -> list[Path]:
        places = accumulate(module.split("."), os.path.join)
        files = (Path(place + ending) for place in places for ending in (".py", "/__init__.py"))
        return [each for each in files if (folder / each).is_file()]

    def imports(file: Path) -> list[Path]:
        with suppress(OSError, ValueError):  # it is the import's part to say so, if it is ever reached
            names = _imported_by(str(folder / file), ".".join(file.parent.parts), stamp(folder / file))
            return [each for name in names for each in files_of(name)]
        return []

    def tops(files: Iterable[Path]) -> set[str]:
        return {top + "/" * bool(rest) for top, *rest in (each.parts for each in files)}

    folder = path.parent
    own = [Path(path.name)] if path.suffix == ".py" else files_of(path.name)
    return tuple(sorted(tops(_reached(own, imports)).union(seen) - tops(own)))


def _reached(starts: Iterable[Module], imports: Callable[[Module], Iterable[Module]]) -> list[Module]:
    """Each comes after those that it imports, unless they import it too."""
    seen, ordered = set[Module](), list[Module]()

    def add(modules: Iterable[Module]) -> None:
        for each in modules:
            if each not in seen:
                seen.add(each)
                add(imports(each))
                ordered.append(each)

    add(starts)
    return ordered


@lru_cache(maxsize=1000)
def _imported_by(file: str, package: str | None, _: Stamp) -> list[str]:
    names: list[str] = []
    with suppress(SyntaxError):
        for node in ast.walk(ast.parse(Path(file).read_bytes())):
            if isinstance(node, ast.Import):
                names += [each.name for each in node.names]
            elif isinstance(node, ast.ImportFrom):
                with suppress(ImportError):  # a file may try a relative import, and then a plain one
                    base = resolve_name("." * node.level + (node.module or ""), package)
                    names += [base, *(f"{base}.{each.name}" for each in node.names)]
    return names
