"""Reading a sweep in a fresh process, to see what it stands for and which of the user's files it opens."""

import os
from importlib.util import source_from_cache
from pathlib import Path

from gtdsweep.core.exceptions import InputError, RunError
from gtdsweep.core.files.cache import cache_folder
from gtdsweep.core.notices import warn
from gtdsweep.core.processes.child import Child, ChildFailed, Parent
from gtdsweep.core.user_code.inspection.watching import Opened, files_opened
from gtdsweep.store.migration import is_same
from gtdsweep.sweep.model import LearnerSpec, ProblemSpec, Submission, Sweep
from gtdsweep.sweep.parse.node import Node
from gtdsweep.sweep.reader import read_keys
from gtdsweep.sweep.reloading import changed

_PATIENCE = 120  # seconds with no sign of progress
_OF_THE_SYSTEM = ("/dev", "/etc", "/usr/lib", "/usr/share", "/var/cache")


def check_in_place(stored: Sweep, tree: Node, folder: Path) -> tuple[list[Opened], set[str]]:
    """Return the files that the sweep opens, and the names of its parts that never match stored cells."""
    try:
        now, opened = _dry_run(tree, folder, Path.cwd())
    except InputError as error:
        raise InputError(
            f"{error}\nAn export needs a sweep that can still be submitted, from the same working folder."
        ) from None
    different = _differences(stored, now, stored)
    unmatched = _differences(stored, _dry_run(tree, folder, Path.cwd())[0], now) if different else set()
    for name in sorted(different):
        if name not in unmatched:
            raise changed(name)
        warn(f"{name} cannot be matched with stored cells, so it is exported as it is now, unchecked.")
    return opened, unmatched


def check_unpacked(stored: Sweep, tree: Node, top: Path, unmatched: set[str]) -> None:
    """Raise `InputError` unless the files in `top` stand for the stored cells on their own."""
    advice = "Add any file that it lacks with --include, and have your code find files from its `__file__`."
    try:
        unpacked, opened = _dry_run(tree, top, top)
    except InputError as error:
        cause = str(error).replace(f"{top}/", "")
        raise InputError(f"The export would not run on its own. {cause}\n{advice}") from None
    for path, _ in opened:
        if not path.is_relative_to(top):
            fix = "Import it at the top of the file." if path.suffix == ".py" else "Find it from `__file__`."
            raise InputError(
                f"Your code reads {path} by its path on this machine, so the export would not run on "
                f"another. {fix}"
            )
    for name in sorted(_differences(stored, unpacked, stored) - unmatched):
        raise InputError(
            f"In the export, {name} would give other cells than it does here. {advice} Read them at the top "
            "of the module, since a path that is kept for later is part of a simulator's identity."
        )


def _differences(stored: Sweep, now: Sweep, then: Sweep) -> set[str]:
    """Name, as the stored sweep does, the learners and problems that give other cells now than then."""
    if len(_parts(now)) != len(_parts(then)) or now.seeds != then.seeds:
        return {"The sweep's grid"}
    parts = zip(_parts(stored), _parts(then), _parts(now), strict=False)
    return {name for (name, _), (_, a), (_, b) in parts if not is_same(a.identity, b.identity, b.source)}


def _dry_run(tree: Node, folder: Path, working_folder: Path) -> tuple[Sweep, list[Opened]]:
    """The sweep's paths start from `folder`. Nothing is solved or run."""
    child = Child(__name__, os.environ | {"PYTHONDONTWRITEBYTECODE": "1"})
    try:
        child.send((tree, folder, working_folder))
        answer = child.receive(_PATIENCE)
    except ChildFailed as failure:
        raise RunError(f"The sweep could not be read again, because {failure}.") from None
    finally:
        child.stop()
    if isinstance(answer, str):
        raise InputError(answer)
    return answer


def _parts(sweep: Sweep) -> list[tuple[str, LearnerSpec | ProblemSpec]]:
    return [*((g.label, g.learner) for g in sweep.groups), *((each.env, each) for each in sweep.problems)]


def _own_files(opened: list[Opened], homes: list[Path]) -> list[Opened]:
    """Leave out what libraries keep for themselves, such as settings in the home folder's hidden ones."""
    others = [*map(Path, _OF_THE_SYSTEM), cache_folder(), *Path.home().glob(".*")]
    others = [each for each in others if not any(home.is_relative_to(each) for home in homes)]
    files = []
    for path, given in opened:
        if path.parent.name == "__pycache__" and path.suffix == ".pyc":
            path = Path(source_from_cache(str(path)))
        is_metadata = path.parent.suffix in (".dist-info", ".egg-info")
        if not (is_metadata or any(map(path.is_relative_to, others))):
            files.append(Opened(Path(os.path.normpath(path)), given))
    return files


def main() -> None:
    parent = Parent()
    parent.show_progress()
    tree, folder, working_folder = parent.receive()
    os.chdir(working_folder)
    try:
        with files_opened() as opened:
            sweep, _ = read_keys(tree, folder, "", Submission(file=None, sets=(), text=""), solve=False)
        named = [Path(spec.source.reference) for _, spec in _parts(sweep) if spec.source]
        parent.send((sweep, _own_files(opened, [folder, *named])))
    except InputError as error:
        parent.send(str(error))


if __name__ == "__main__":
    main()
