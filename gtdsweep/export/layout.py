"""Where each of a user's files goes in an export. Those that find each other keep their relative places."""

import os
import sys
from collections.abc import Collection, Iterable
from itertools import chain, count
from pathlib import Path

from gtdsweep.core.user_code.inspection.opened_files import Opened
from gtdsweep.export.files import NamedFile


class Layout:
    """`files` has the original of each path in the export, and `spellings` what the sweep is to name.

    The sweep file's own folder is the export's top, unless it has one of the `taken` names. Any other
    folder goes beside that under its last name, so that nothing shows where it was.
    """

    def __init__(
        self, named: list[NamedFile], opened: list[Opened], folder: Path | None, taken: Collection[str]
    ) -> None:
        here = Path.cwd()
        # What is opened from the working folder goes at the top, where the export is to be run.
        by_working_folder = {
            each.given: each.path for each in opened if _is_below(each.given, here, each.path)
        }
        options = [each for each in named if _is_below(Path(each.written), here, each.path)]
        by_working_folder |= {
            Path(e.written): e.path for e in options if e.is_for_users_code and e.path.is_file()
        }
        named = [each for each in named if not (each.is_for_users_code and each in options)]
        homes = {each.path.parent for each in named} | set(filter(None, [folder]))
        importers = [each.path.parent for each in named if each.is_reference]
        places = {each.path: each.path for each in named if each.path.is_file() or each.is_folder_of_rows}
        for path, given in opened:
            if given not in by_working_folder:
                places |= dict.fromkeys(_places_of(path, homes, importers), path)
        self._roots = _roots(homes, places)
        self._names = self._root_names(folder, places, {*taken})
        self.files = {self._placed(place): path for place, path in places.items()} | by_working_folder
        self.spellings = {each.written: each.spelled(self._placed(each.path)) for each in named}

    def _placed(self, path: Path) -> Path:
        root = next(root for root in self._roots if path.is_relative_to(root))
        return self._names[root] / path.relative_to(root)

    def _root_names(self, folder: Path | None, places: Iterable[Path], taken: set[str]) -> dict[Path, Path]:
        names = {}
        for root in sorted(self._roots, key=lambda root: not (folder and folder.is_relative_to(root))):
            tops = {place.relative_to(root).parts[0] for place in places if place.is_relative_to(root)}
            is_first = folder.is_relative_to(root) if folder else len(self._roots) == 1
            if is_first and taken.isdisjoint(tops):
                names[root] = Path()
            else:
                stem = root.name or "files"
                numbered = chain([stem], (f"{stem}-{number}" for number in count(2)))
                tops = {next(name for name in numbered if name not in taken)}
                names[root] = Path(*tops)
            taken |= tops
        return names


def _is_below(given: Path, here: Path, path: Path) -> bool:
    return not given.is_absolute() and ".." not in given.parts and here / given == path


def _places_of(path: Path, homes: Collection[Path], importers: list[Path]) -> list[Path]:
    """A module that only this machine's search path leads to is put beside the files that may import it."""
    entries = [Path(entry).absolute() for entry in sys.path if path.is_relative_to(Path(entry).absolute())]
    if not (entries and importers) or path.suffix != ".py":
        return [path]
    inner = path.relative_to(max(entries, key=lambda entry: len(entry.parts)))
    if any(path.parent.is_relative_to(home) for home in homes):
        return [path]
    return [importer / inner for importer in importers]


def _roots(homes: Collection[Path], places: Iterable[Path]) -> list[Path]:
    """Return the fewest folders that hold everything. A file outside every home draws its nearest upwards."""
    folders = set(homes)
    for place in places:
        shared = (Path(os.path.commonpath([place.parent, home])) for home in homes)
        folders.add(max(shared, key=lambda folder: len(folder.parts), default=place.parent))
    return sorted(each for each in folders if folders.isdisjoint(each.parents))
