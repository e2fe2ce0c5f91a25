"""Whether a user's metric has been edited since it was submitted. None of their code is run to find out."""

import os
import re
import sys
import traceback
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

from gtdsweep.core.metric import Metric
from gtdsweep.core.user_code.blame import is_users_file
from gtdsweep.core.user_code.inspection.bytecode import mentions
from gtdsweep.core.user_code.inspection.import_graph import imported_files
from gtdsweep.core.user_code.inspection.libraries import file_digest
from gtdsweep.core.user_code.inspection.slicing import EVERYTHING, SCRIPT, Slice
from gtdsweep.core.user_code.inspection.unfolding import LISTED
from gtdsweep.core.user_code.references import Source
from gtdsweep.envs.metrics import reach_of
from gtdsweep.sweep.model import MetricSpec, Names
from gtdsweep.sweep.reloading import Reloader

_MOST_FOLDERS = 3  # that a path names one by one
_BETWEEN_PIECES = re.compile(r"/|\{[^{}]*\}|%[\d.]*[sdfg]")  # of a path, or of a template for one

_notebooks: dict[str, dict[str, Any]] = {}  # the globals in which each metric was defined, by its identity
_variables: dict[str, dict[str, str]] = {}  # likewise, those of them that held it, each with its digest


def from_files(spec: MetricSpec, opened: list[Path]) -> MetricSpec:
    """Note what a metric that a sweep names depends on, given the files that loading it read."""
    assert spec.source
    folder = Path(spec.source.reference).parent
    return _with_files(spec, opened, {spec.written.rpartition(":")[2]}, folder)


def from_object(spec: MetricSpec, thing: object) -> MetricSpec:
    """Note what a metric that was given in Python depends on, in files and among a notebook's globals."""
    files, names, held, notebook = set[Path](), set[str](), set[str](), dict[str, Any]()
    reach, homes, callers = reach_of(thing), _homes(thing), _of_users(_callers())
    anonymous = list[str]()  # the files of its lambdas
    for function in reach.functions:
        scope, file = function.__globals__, function.__code__.co_filename
        top = function.__code__.co_qualname.partition(".")[0]
        if scope.get("__file__") != file:
            notebook = notebook or (scope if "__file__" not in scope else {})
            held |= _globals_behind(function, top) if scope is notebook else set()
        elif is_users_file(file):
            files.add(Path(file))
            names |= {top} & scope.keys() | {scope["__name__"]} & {SCRIPT}
            anonymous += [file] * (top not in scope)
    # A `Metric`, a partial or a closure may be made in a file that has none of its functions.
    if not (homes or _holding(notebook, thing)):
        homes = callers
        names.add(LISTED)
    if {*anonymous} - {scope["__file__"] for scope in homes}:
        names.add(EVERYTHING)
    read = {name for each in reach.functions for name in each.__code__.co_names if name in each.__globals__}
    for scope in (*homes, *(each for each in callers if _stores(each) & read)):
        files.add(Path(scope["__file__"]))
        names |= _holding(scope, thing) | {scope["__name__"]} & {SCRIPT}
    if notebook:
        _notebooks[spec.identity] = notebook
        _variables[spec.identity] = {x: _digest(notebook, [x]) for x in _holding(notebook, thing)}
        held |= {name for name in _variables[spec.identity] if name.lower() == spec.name}
        spec = spec.changed(
            in_memory=Names(names=tuple(sorted(held)), digest=_digest(notebook, sorted(held)))
        )
        modules = (vars(x) for x in notebook.values() if type(x) is ModuleType)
        for module in (each for each in modules if each["__name__"] in reach.modules):
            if is_users_file(module.get("__file__") or ""):  # the notebook reads its constants
                files.add(Path(module["__file__"]))
                names |= module.keys() & {x for f in reach.functions for x in f.__code__.co_names}
    return _with_files(spec, [file for file in files if file.is_file()], names, None)


def _homes(thing: object) -> list[dict[str, Any]]:
    """Return the globals of the user's files that hold it. A script has only imported what a module holds."""
    scopes = (vars(each) for each in list(sys.modules.values()) if type(each) is ModuleType)
    homes = [each for each in _of_users(scopes) if _holding(each, thing)]
    return [each for each in homes if each["__name__"] != SCRIPT] or homes


def _callers() -> Iterator[dict[str, Any]]:
    """Yield the globals of the code that is running, up to a file's top level."""
    for frame, _ in traceback.walk_stack(sys._getframe()):
        yield frame.f_globals
        if frame.f_code.co_name == "<module>":
            return


def _stores(scope: dict[str, Any]) -> set[str]:
    with suppress(SyntaxError, OSError):  # a script may be edited while it runs
        return Slice({(file := scope["__file__"]): Path(file).read_bytes()}, [SCRIPT]).stores()
    return set()


def _of_users(scopes: Iterable[dict[str, Any]]) -> list[dict[str, Any]]:
    return [x for x in scopes if str(x.get("__file__")).endswith(".py") and is_users_file(x["__file__"])]


def _holding(scope: dict[str, Any], thing: object) -> set[str]:
    """IPython keeps what it has shown under names such as `_3`."""
    return {name for name, value in list(scope.items()) if value is thing and name.strip("_0123456789")}


def _globals_behind(function: FunctionType, top: str) -> set[str]:
    """Return its own name, or for a lambda or a closure the names that it reads."""
    if function.__globals__.get(top) is function or isinstance(function.__globals__.get(top), type):
        return {top}
    read = {each.names[0] for each in mentions(function.__code__) if each.kind == "global"}
    return (read | {top}) & function.__globals__.keys()


def _digest(scope: dict[str, Any], names: Sequence[str]) -> str:
    return reach_of(tuple(scope[name] for name in names)).digest


def _with_files(spec: MetricSpec, paths: list[Path], names: set[str], folder: Path | None) -> MetricSpec:
    def named(path: Path) -> str:
        return os.path.relpath(path, folder) if folder else str(path)

    read = {path.resolve() for path in paths if path.suffix != ".pyc"}
    code = {x.resolve() for path in read if path.suffix == ".py" for x in (path, *imported_files(path))}
    found = Slice({named(path): path.read_bytes() for path in sorted(code, key=named)}, names)
    ours, others = found.strings(), found.strings(kept=False)
    # Data that only the files' other code names is not the metric's. A library may open its own unheard.
    data = {x for x in read - code if _is_named(x, ours) or not _is_named(x, others)}
    data |= _spelled(found.read_strings(), {*ours, *sys.argv}, {Path.cwd(), *(path.parent for path in code)})
    files = tuple(sorted((named(path), file_digest(path)) for path in code | data))
    return spec.changed(files=files, in_files=Names(names=tuple(sorted(names)), digest=found.digest))


def _is_named(path: Path, texts: set[str]) -> bool:
    """A name that is computed has only its ending written out."""
    names = {Path(text).name for text in texts}
    return path.stem in names or path.name.endswith(tuple(name for name in names if "." in name))


def _spelled(texts: set[str], fillers: set[str], folders: set[Path]) -> set[Path]:
    """Return the files that these parts of paths lead to, as in `HERE / "data" / f"weights_{task}.npy"`.

    A name may be put together from their pieces, with numbers and `fillers` in the gaps.
    """
    pieces = {piece for text in texts for piece in _BETWEEN_PIECES.split(text) if piece}
    patterns = [x for x in pieces if "*" in x and "." in x]
    whole = texts | set(map(os.path.dirname, texts))

    def within(folder: Path) -> set[Path]:
        names = set(whole)
        with suppress(OSError):
            for name in (each.name for each in folder.iterdir()):
                if _is_joined(name, pieces, fillers) or any(fnmatchcase(name, x) for x in patterns):
                    names.add(name)
        return {folder / name for name in names}

    for _ in range(_MOST_FOLDERS):
        folders = folders | {x for each in folders for x in within(each) if os.path.isdir(x)}  # noqa: PTH112
    return {x.resolve() for each in folders for x in within(each) if os.path.isfile(x)}  # noqa: PTH113


def _is_joined(name: str, pieces: set[str], fillers: set[str]) -> bool:
    """A filler that is a whole name, such as an output's, fills no gap."""
    words, ends = (pieces | fillers - {name}) | {*"0123456789"}, {0}
    for start in range(len(name)):
        ends.update(start + len(x) for x in words if start in ends and name.startswith(x, start))
    return len(name) in ends and any(piece in name for piece in pieces)


def edit_of(spec: MetricSpec, reloader: Reloader) -> str:
    """Name what has been edited that may change a metric, or else return nothing."""
    return _edited_file(spec, reloader) or _edited_global(spec)


def _edited_file(spec: MetricSpec, reloader: Reloader) -> str:
    """A file that is absent or cannot be read shows no edit."""
    found, edited = dict[str, Path](), list[str]()
    for name, digest in spec.files:
        beside = Path(spec.source.reference).parent / name if spec.source else name
        for path in (Path(x.reference) for x in reloader.places(Source(os.path.normpath(beside), ""))):
            with suppress(OSError):
                edited += [name] * (file_digest(path) != digest)
                found[name] = path
                break
    if edited and spec.in_files and all(name.endswith(".py") for name in edited):
        with suppress(SyntaxError, ValueError, OSError):  # it is half written
            sources = {name: path.read_bytes() for name, path in found.items() if name.endswith(".py")}
            if Slice(sources, spec.in_files.names).digest == spec.in_files.digest:
                return ""
    return " or ".join(found[name].name for name in edited)


def _edited_global(spec: MetricSpec) -> str:
    """A notebook that has been restarted is asked too, once it has the same names."""
    main = vars(sys.modules[SCRIPT])
    scope = _notebooks.get(spec.identity, {} if "__file__" in main else main)
    if not (spec.in_memory and scope.keys() >= {*spec.in_memory.names}):
        return ""
    digests = {spec.in_memory.names: spec.in_memory.digest}
    for name, digest in _variables.get(spec.identity, {}).items():
        if _name_of(scope.get(name)) == spec.name:  # a loop's variable goes on to other metrics
            digests[name,] = digest
    return "this session" if any(_digest(scope, names) != x for names, x in digests.items()) else ""


def _name_of(thing: Any) -> str:
    return thing.name if isinstance(thing, Metric) else Metric(thing).name if callable(thing) else ""
