"""A zip file from which someone else can run a sweep again, and check their results against ours."""

import os
import shutil
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from zipfile import ZIP_DEFLATED, ZipFile

import pandas as pd

from gtdsweep.analysis.query import Query
from gtdsweep.analysis.stored import StoredSweep
from gtdsweep.core.exceptions import InputError
from gtdsweep.core.files.paths import checked_output, exporting
from gtdsweep.core.notices import notify, warn
from gtdsweep.core.user_code.inspection.opened_files import Opened
from gtdsweep.core.user_code.reads import FILE, VARIABLE, Reads, differing, kind_of
from gtdsweep.envs.logged.files import read_data_set, read_file
from gtdsweep.export.dry_run import dry_run
from gtdsweep.export.files import Paths, Selection, named_files, named_nearby
from gtdsweep.export.layout import Layout
from gtdsweep.export.logs import PART, copy_used_columns, data_sets
from gtdsweep.export.redaction import MASK, line_with_password, masked, public_sweep, sweep_tree, with_values
from gtdsweep.store.versions import Versions
from gtdsweep.sweep.model import LearnerSpec, ProblemSpec, Sweep
from gtdsweep.sweep.parse.document import dump
from gtdsweep.sweep.parse.node import Node
from gtdsweep.tables.formats import save_table, write_table

SWEEP, VERSIONS, README, TABLES = "sweep.yaml", "versions.txt", "README.txt", "tables"

_ADVICE = f"""\
To run this sweep again, install gtdsweep and run this in the folder that holds this file:

    gtdsweep submit {SWEEP}

{VERSIONS} has the versions that gave the results in {TABLES}/. With those, the same kind of processor gives
the same cells to the bit, and any other gives them to rounding.
"""
MARK = f"{TABLES}/cells.parquet"  # in every export

_LONGEST_TEXT = 1_000_000  # bytes; a larger file is data, and is not searched


@dataclass
class Manifest:
    """What an export holds and what it lacks, for its maker and for whoever gets it.

    Paths are within the export. The names of a log's other columns are shown only to the maker.
    """

    files: list[Path] = field(default_factory=lambda: [*map(Path, (SWEEP, README, VERSIONS))])
    columns: dict[Path, tuple[list[str], list[str]]] = field(default_factory=dict)  # kept, and left out
    left_out: dict[Path, Path] = field(default_factory=dict)  # the original of each
    variables: list[str] = field(default_factory=list)

    def readme(self) -> str:
        lists = {
            "This export holds:": self._lines(),
            "The code also read these files, which are left out. The results may depend on them, so ask "
            "for them, or supply your own:": [*map(str, self.left_out)],
            "The code also read these environment variables, whose values are left out:": self.variables,
        }
        return "\n".join(
            [_ADVICE, *(_listed(title, lines) + "\n" for title, lines in lists.items() if lines)]
        )

    def announce(self, archive: Path) -> None:
        notify(_listed(f"Wrote {archive}, which holds:", self._lines()))
        for place, (_, dropped) in self.columns.items():
            if dropped:
                notify(f"These columns of {place} are not used, so they are left out: {', '.join(dropped)}.")
        if self.left_out:
            title = (
                "Your code read these files, which the sweep does not name, so they are left out. Whoever "
                "runs the export needs them. To pack one, add --include PATH."
            )
            warn(_listed(title, [*map(str, dict.fromkeys(self.left_out.values()))]))
        if self.variables:
            warn(f"Your code read {', '.join(self.variables)} from the environment. No value is packed.")

    def _lines(self) -> list[str]:
        kept = {place: f" (columns {', '.join(names)})" for place, (names, _) in self.columns.items()}
        return [f"{place}{kept.get(place, '')}" for place in self.files]


def _listed(title: str, lines: list[str]) -> str:
    return "\n    ".join([title, *lines])


def write_export(stored: StoredSweep, output: str | PathLike[str], include: Paths = ()) -> None:
    """Nothing is written unless the export, unpacked on its own, stands for the stored cells.

    For that trial it is lent the files that its code reads but that it may not hold.
    """
    path, sweep, record = checked_output(output, [".zip"]), stored.sweep, stored.record
    tree = sweep_tree(sweep)
    named, folder = named_files(sweep, tree, record.reloader())
    selection = Selection(sweep, named, named_nearby(tree), include, record.store.resolve())
    where_they_are = {each.written: each.spelled(each.path) for each in named if not each.is_for_users_code}
    opened, unmatched = _needs(sweep, _respelled(tree, where_they_are), folder or Path.cwd())
    if path.resolve() in {each.path.resolve() for each in named} | {file.resolve() for file, _ in opened}:
        raise InputError(f"Cannot write {path}: the sweep reads that file.")
    read_late = _files_read_in_runs(sweep, selection)
    opened += [each for each in read_late if selection.takes(each.path)]
    opened += [each for each in selection.included if each.path != path.resolve()]  # not an earlier export
    copies = data_sets(sweep)
    layout = Layout(
        named, opened, folder, [SWEEP, VERSIONS, README, TABLES, *(each.parts[0] for each in copies)]
    )
    tree = _respelled(
        tree, layout.spellings | {str(each[0]["id"]): f"./{place}" for place, each in copies.items()}
    )
    with TemporaryDirectory(prefix="gtdsweep-") as scratch:
        top = Path(scratch).resolve()
        manifest = _copy_files(layout.files, top, selection, folder)
        for place, readings in copies.items():
            table = read_data_set(str(readings[0]["id"]), folder or Path())
            manifest.columns[place] = copy_used_columns(table, top / place, readings, folder)
            manifest.files.append(place)
        for late, _ in read_late:
            if late not in layout.files.values():
                start = folder if folder and late.is_relative_to(folder) else late.parent
                manifest.left_out[late.relative_to(start)] = late
        manifest.variables = sorted(_read_in_runs(sweep, VARIABLE))
        if layout.files or copies:
            _check_unpacked(sweep, tree, top, unmatched)
        if (shown := with_values(tree, masked)) != tree:
            warn(f"A password in the sweep is written as {MASK}. Whoever runs the export must fill it in.")
        (top / SWEEP).write_text(dump(shown), encoding="utf-8")
        (top / VERSIONS).write_text(_versions_text(record.versions()))
        tables = _write_tables(stored.described_as(public_sweep(sweep, layout.spellings)), top / TABLES)
        manifest.files += [Path(TABLES, name) for name in tables]
        (top / README).write_text(manifest.readme(), encoding="utf-8")
        with exporting(path) as file, ZipFile(file, "w", ZIP_DEFLATED) as archive:
            for place in manifest.files:
                archive.write(top / place, place)
    manifest.announce(path)


def _copy_files(files: Mapping[Path, Path], top: Path, selection: Selection, folder: Path | None) -> Manifest:
    manifest = Manifest()
    for place, original in sorted(files.items()):
        (copy := top / place).parent.mkdir(parents=True, exist_ok=True)
        if readings := selection.readings_of(original):
            copy = copy / PART if original.is_dir() else copy
            place = copy.relative_to(top)
            manifest.columns[place] = copy_used_columns(read_file(original), copy, readings, folder)
        elif original.is_dir():  # --include names it, and so its files
            continue
        else:
            shutil.copyfile(original, copy)
        if selection.takes(original):
            _check_for_secrets(copy, original, selection.is_asked_for(original), folder)
            manifest.files.append(place)
        else:
            manifest.left_out[place] = original
    return manifest


def _read_in_runs(sweep: Sweep, kind: str) -> Reads:
    """Return the digest of each variable, or each file, by its name."""
    specs: list[LearnerSpec | ProblemSpec] = [*sweep.problems, *(group.learner for group in sweep.groups)]
    reads = (pair for spec in specs for pair in spec.reads)
    return {source.removeprefix(f"{kind} "): digest for source, digest in reads if kind_of(source) == kind}


def _files_read_in_runs(sweep: Sweep, selection: Selection) -> list[Opened]:
    """A dry run runs no cell, so it does not see these."""
    files = []
    for name, digest in _read_in_runs(sweep, FILE).items():
        if (path := Path(os.path.normpath(Path(name).absolute()))).exists():
            if selection.takes(path) and differing({f"{FILE} {name}": digest}):
                raise _changed(name)
            parts = filter(Path.is_file, sorted(path.rglob("*")) if path.is_dir() else [path])
            files += [Opened(each, Path(name) / each.relative_to(path)) for each in parts]
    return files


def _changed(name: str) -> InputError:
    return InputError(
        f"{name} has changed since the sweep was submitted, so the export would give other cells than "
        "its tables hold. Undo the change, or submit the sweep again."
    )


def _versions_text(sets: list[Versions]) -> str:
    blocks = ["".join(f"{name}=={version}\n" for name, version in each.items()) for each in reversed(sets)]
    return "\n# Some of the results ran earlier, with these:\n".join(blocks)


def _needs(sweep: Sweep, tree: Node, folder: Path) -> tuple[list[Opened], set[str]]:
    """Return the files that the sweep opens, and the names of its parts that never match stored cells."""
    try:
        now = dry_run(tree, folder, Path.cwd())
    except InputError as error:
        raise InputError(
            f"{error}\nAn export needs the sweep's files, and the working folder that it was submitted from."
        ) from None
    changed = now.differences(sweep)
    unmatched = now.differences(sweep, dry_run(tree, folder, Path.cwd()).sweep) if changed else set()
    for name in sorted(changed - unmatched):
        raise _changed(name)
    for name in sorted(unmatched):
        warn(f"{name} cannot be matched with stored cells, so it is exported as it is now, unchecked.")
    return now.opened, unmatched


def _check_for_secrets(copy: Path, original: Path, is_asked_for: bool, folder: Path | None) -> None:
    if copy.stat().st_size > _LONGEST_TEXT:
        return
    text = copy.read_text(encoding="utf-8", errors="replace")
    if line := line_with_password(text, is_code=copy.suffix == ".py"):
        found = f"{original}, line {line}: This looks like a password"
        if not is_asked_for:
            raise InputError(
                f"{found}, which an export must not hold. Read it from a variable that you set in your "
                "shell. To pack the file as it is, name it with --include."
            )
        warn(f"{found}. It is packed, because --include names the file.")
    if folder and len(folder.parts) > 2 and str(folder) in text:
        warn(f"{original} mentions {folder}, which is a path on this machine alone.")


def _check_unpacked(sweep: Sweep, tree: Node, top: Path, unmatched: set[str]) -> None:
    advice = (
        "Add any file that it lacks with --include, and have your code find files from its own `__file__`."
    )
    try:
        unpacked = dry_run(tree, top, top)
    except InputError as error:
        cause = str(error).replace(f"{top}/", "")
        raise InputError(f"The export would not run on its own. {cause}\n{advice}") from None
    for path, _ in unpacked.opened:
        if not path.is_relative_to(top):
            fix = "Import it at the top of the file." if path.suffix == ".py" else "Find it from `__file__`."
            raise InputError(
                f"Your code reads {path} by its path on this machine, so the export would not run on "
                f"another. {fix}"
            )
    for name in sorted(unpacked.differences(sweep) - unmatched):
        raise InputError(
            f"In the export, {name} would give other cells than it does here. {advice} Read them at the top "
            "of the module, since a path that is kept for later is part of a simulator's identity."
        )


def _respelled(tree: Node, spellings: Mapping[str, str]) -> Node:
    def respell(text: str, key: str) -> str:
        return text if key == "label" else spellings.get(text.strip(), text)

    fields = tree.mapping("A sweep")
    naming = {
        key: with_values(fields[key], respell) for key in fields.keys() & {"envs", "learners", "transfer"}
    }
    return replace(tree, value=fields | naming)


def _write_tables(stored: StoredSweep, folder: Path) -> list[str]:
    query = Query(stored)
    tables: dict[str, Callable[[], pd.DataFrame]] = {
        "best.csv": query.best,
        "leaderboard.csv": query.leaderboard,
        "transfer.csv": query.transfer,
        "sensitivity.csv": query.sensitivity,
        "configs.csv": query.configs,
        "curves.parquet": partial(query.curves, holdout=stored.sweep.holdout_count > 0),
    }
    folder.mkdir(exist_ok=True)
    written = ["cells.parquet"]
    write_table(query.cell_table(), folder / written[0])
    for name, table in tables.items():
        with suppress(InputError):  # this sweep has no such table
            save_table(table(), folder / name)
            written.append(name)
    return written
