"""Loading what a user names as `./file.py:NAME` or `package.module:NAME`."""

import hashlib
import sys
from collections.abc import Iterable, Iterator
from contextlib import chdir, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

from gtdsweep.core.exceptions import InputError, suggest
from gtdsweep.core.files.paths import expanded
from gtdsweep.core.user_code.blame import blame_user
from gtdsweep.core.user_code.imports import FILE_PREFIX, imported_since, project_imports
from gtdsweep.core.user_code.inspection.outdated import bring_up_to_date
from gtdsweep.core.values import Kind

_MISSING = object()
_Loaded = set[tuple[str, Path, frozenset[str]]]
_loaded: ContextVar[_Loaded] = ContextVar("loaded")


@dataclass(frozen=True)
class Source:
    """Where a user's learner or problem is, from any working directory."""

    reference: str
    digest: str  # of the text of its files; stores hold it, so its recipe must not change
    folder: str | None = None  # from which the paths in its options start


class GivenCode(str):
    """The name of a function or an object that was given in Python, where a file would have a reference."""

    thing: object

    def __new__(cls, thing: object) -> "GivenCode":
        inner = getattr(thing, "func", thing)  # a partial function has no name of its own
        named = super().__new__(cls, getattr(inner, "__name__", type(inner).__name__))
        named.thing = thing
        return named

    def __eq__(self, other: object) -> bool:
        return isinstance(other, GivenCode) and other.thing is self.thing

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        return id(self.thing)


@dataclass(frozen=True)
class WordOrCode(Kind):
    """One of `words`, or any word if that is None, or else a user's code, by reference or as an object."""

    words: tuple[str, ...] | None
    default: str | None = None

    @property
    def range(self) -> str:
        words = ", ".join(["a name"] if self.words is None else self.words)
        return f"{words and f'{words} or '}a function, as in ./file.py:function"

    def checked(self, name: str, value: object) -> str:
        if isinstance(value, GivenCode):
            return value
        if not isinstance(value, str):
            if not (callable(value) or (self.words is None and hasattr(value, "step"))):
                raise self.refusal(name, value)
            return GivenCode(value)
        if is_reference(text := value.strip()) or self.words is None:
            return text
        if (word := text.lower().replace("_", "-")) not in self.words:
            advice = f"Name the function too, as in {text}:function." if word.endswith(".py") else ""
            raise self.refusal(name, value, advice)
        return word


def is_code(text: str) -> bool:
    return isinstance(text, GivenCode) or is_reference(text)


def load_code(text: str, folder: Path) -> Any:
    if not isinstance(text, GivenCode):
        return load_reference(text, folder)[0]
    bring_up_to_date(text.thing)
    return text.thing


def is_reference(text: str) -> bool:
    return ":" in text and text.rpartition(":")[2].isidentifier()


def short_name(value: Any, among: Iterable[object]) -> Any:
    """Return a reference without its file, if its name alone tells it from the others."""
    if not (isinstance(value, str) and is_reference(value)):
        return value
    name = value.rpartition(":")[2]
    return value if any(x != value and str(x).rpartition(":")[2] == name for x in among) else name


@contextmanager
def files_loaded() -> Iterator[_Loaded]:
    """Yield a set of the written name, path and imports of each file or module that the block loads."""
    token = _loaded.set(loaded := _Loaded())
    try:
        yield loaded
    finally:
        _loaded.reset(token)


def load_reference(text: str, folder: Path) -> tuple[Any, Source]:
    """Run the user's code afresh, and return the object that it names. `__main__` is taken as it is now."""
    location, _, name = text.rpartition(":")
    is_file = location.endswith(".py")
    # A module may lie in `folder` too, so its source names it as `/folder/package.module`.
    path = (folder / expanded(location)).resolve()
    if is_file and not path.is_file():
        raise InputError(f"There is no file {path}.")
    package = "" if is_file else path.name.partition(".")[0]
    if is_file and FILE_PREFIX + path.stem in sys.modules:
        raise InputError(f"{path.name} loads itself. Put its sweep under `if __name__ == '__main__':`.")
    # Changing to the current folder undoes any change of folder that their code makes.
    with chdir(Path.cwd()), project_imports(path.parent, package) as modules, blame_user(f"Loading {text}"):
        before = set(sys.modules)
        if is_file:
            module = sys.modules[FILE_PREFIX + path.stem] = ModuleType(FILE_PREFIX + path.stem)
            module.__file__ = str(path)
            exec(compile(path.read_bytes(), path, "exec"), vars(module))
        else:
            module = import_module(path.name)
        found = getattr(module, name, _MISSING)
        seen = imported_since(before, package)
    if found is _MISSING:
        public = [key for key in vars(module) if not key.startswith("_")]
        raise InputError(f"{location} has no {name!r}. {suggest(name, public)}")
    bring_up_to_date(found)
    files = {Path(vars(each).get("__file__") or "") for each in (module, *modules)}
    contents = sorted(hashlib.sha256(file.read_bytes()).hexdigest() for file in files if file.is_file())
    digest = hashlib.sha256(" ".join([name, *contents]).encode()).hexdigest()
    _loaded.get(set()).add((Path(location).name, path, frozenset(seen)))
    return found, Source(f"{path}:{name}", digest)
