"""Which of a user's files an export may hold: code, what the sweep names, and what `--include` names."""

from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path

from gtdsweep.core.exceptions import InputError
from gtdsweep.core.files.paths import expanded
from gtdsweep.core.user_code.inspection.opened_files import Opened
from gtdsweep.core.values import Setting
from gtdsweep.envs.logged.environment import is_log_path
from gtdsweep.handover.named_files import NamedFile
from gtdsweep.sweep.model import Sweep

Paths = str | PathLike[str] | Sequence[str | PathLike[str]]


class Choice:
    """To name a folder is not to name the hidden files in it, such as `.env` and those of `.git`.

    Files are compared by where their links lead.
    """

    def __init__(
        self, sweep: Sweep, named: list[NamedFile], nearby: list[Path], include: Paths, store: Path
    ) -> None:
        given = [expanded(each) for each in ([include] if isinstance(include, str | PathLike) else include)]
        self.included = [each for path in given for each in _files_in(path, store)]
        self._whole = {path.resolve() for path in given}
        self._files = {each.path.resolve() for each in named} | {path.resolve() for path, _ in self.included}
        self._places = [*nearby, *(each.path for each in named if each.is_for_users_code)]
        paths = {each.written: each.path for each in named if not each.is_reference}
        self._logs: dict[Path, list[Mapping[str, Setting]]] = {}
        for problem in sweep.problems:
            if problem.env in paths and is_log_path(paths[problem.env]):
                self._logs.setdefault(paths[problem.env].resolve(), []).append(problem.options)

    def takes(self, path: Path) -> bool:
        """Whether a file that the sweep or its code reads may be packed."""
        is_in_an_option = any(_is_shown_in(place, path) for place in self._places)
        return path.suffix == ".py" or path.resolve() in self._files or is_in_an_option

    def is_asked_for(self, path: Path) -> bool:
        """Whether `--include` names this very file, which is then copied as it is."""
        return path.resolve() in self._whole

    def readings_of(self, path: Path) -> list[Mapping[str, Setting]]:
        """Return the options of each problem that reads a log, or none for a file to be copied whole."""
        return [] if self.is_asked_for(path) else self._logs.get(path.resolve(), [])


def _files_in(given: Path, store: Path) -> list[Opened]:
    if not given.exists():
        raise InputError(f"There is no file {given.absolute()} to include.")
    if given.is_file():
        path = given.parent.resolve() / given.name  # code opens a link by its own name
        return [Opened(path, path)]
    folder = given.resolve()
    inside = (each for each in sorted(folder.rglob("*")) if each.is_file() and _is_shown_in(folder, each))
    return [Opened(each, each) for each in inside if not each.is_relative_to(store)]


def _is_shown_in(folder: Path, path: Path) -> bool:
    return path.is_relative_to(folder) and not any(
        part.startswith(".") or part == "__pycache__" for part in path.relative_to(folder).parts
    )
