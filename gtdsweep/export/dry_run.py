"""Reading a sweep in a fresh process, to see what it stands for and which of the user's files it opens."""

import os
from dataclasses import dataclass
from importlib.util import source_from_cache
from pathlib import Path

from gtdsweep.core.exceptions import InputError, RunError
from gtdsweep.core.files.cache import cache_folder
from gtdsweep.core.processes.child import Child, ChildFailed, Parent
from gtdsweep.core.user_code.inspection.opened_files import Opened, files_opened
from gtdsweep.store import migration
from gtdsweep.sweep.model import LearnerSpec, ProblemSpec, Submission, Sweep
from gtdsweep.sweep.parse.node import Node
from gtdsweep.sweep.reader import read_keys

_PATIENCE = 120  # seconds with no sign of progress
_OF_THE_SYSTEM = ("/dev", "/etc", "/usr/lib", "/usr/share", "/var/cache")


@dataclass(frozen=True)
class DryRun:
    sweep: Sweep
    opened: list[Opened]

    def differences(self, stored: Sweep, other: Sweep | None = None) -> set[str]:
        """Name the stored sweep's learners and problems whose cells here differ from its, or the other's."""
        other = other or stored
        ours, theirs = _parts(self.sweep), _parts(other)
        if len(ours) != len(theirs) or self.sweep.seeds != other.seeds:
            return {"The sweep's grid"}
        return {
            name
            for (name, _), (_, now), (_, then) in zip(_parts(stored), ours, theirs, strict=False)
            if not migration.is_same(then.identity, now.identity, now.source)
        }


def dry_run(tree: Node, folder: Path, working_folder: Path) -> DryRun:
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
    return DryRun(*answer)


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
