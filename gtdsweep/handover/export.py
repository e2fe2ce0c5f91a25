"""A zip file from which someone else can run a sweep again, and check their results against ours."""

import shutil
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from zipfile import ZIP_DEFLATED, ZipFile

import pandas as pd

from gtdsweep.analysis.analysis import Analysis
from gtdsweep.core.exceptions import InputError
from gtdsweep.core.inspection.opened_files import Opened
from gtdsweep.core.notices import warn
from gtdsweep.core.outputs import checked_output, exporting
from gtdsweep.core.paths import expanded
from gtdsweep.handover.layout import Layout
from gtdsweep.handover.named_files import named_files
from gtdsweep.handover.passwords import MASK, line_with_password, masked
from gtdsweep.handover.rehearsal import rehearse
from gtdsweep.handover.text import public_sweep, sweep_tree, with_values
from gtdsweep.store.versions import Versions
from gtdsweep.sweep.model import Sweep
from gtdsweep.sweep.parse.node import Node
from gtdsweep.sweep.parse.writing import dump
from gtdsweep.sweep.reloading import Reloader
from gtdsweep.tables.formats import save_table, write_table

_SWEEP, _VERSIONS, _README, _TABLES = "sweep.yaml", "versions.txt", "README.txt", "tables"
_LONGEST_TEXT = 1_000_000  # bytes; a larger file is data, and is not searched
_ADVICE = f"""\
To run this sweep again, install gtdsweep and run this in the folder that holds this file:

    gtdsweep submit {_SWEEP}

{_VERSIONS} has the versions that gave the results in {_TABLES}/. With those, the same kind of processor gives
the same cells to the bit, and any other gives them to rounding.
"""


def write_export(
    results: Analysis, output: str | PathLike[str], include: Sequence[str | PathLike[str]] = ()
) -> None:
    """Nothing is written unless the export, unpacked on its own, stands for the stored cells."""
    path, sweep, record = checked_output(output, [".zip"]), results.sweep, results.record
    tree = sweep_tree(sweep)
    named, folder = named_files(sweep, tree, Reloader(record.store, record.submitted_from()))
    where_they_are = {each.written: each.spelled(each.path) for each in named if not each.is_for_users_code}
    opened, unmatched = _needs(sweep, _respelled(tree, where_they_are), folder or Path.cwd())
    layout = Layout(
        named,
        opened + _included(include, record.store.resolve()),
        folder,
        [_SWEEP, _VERSIONS, _README, _TABLES],
    )
    _check_for_secrets(layout.files.values(), folder)
    tree = _respelled(tree, layout.spellings)
    with TemporaryDirectory(prefix="gtdsweep-") as scratch:
        top = Path(scratch).resolve()
        for place, original in layout.files.items():
            (top / place).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(original, top / place)
        if layout.files:
            _check_unpacked(sweep, tree, top, unmatched)
        if (shown := with_values(tree, masked)) != tree:
            warn(f"A password in the sweep is written as {MASK}. Whoever runs the export must fill it in.")
        (top / _SWEEP).write_text(dump(shown), encoding="utf-8")
        (top / _README).write_text(_ADVICE, encoding="utf-8")
        (top / _VERSIONS).write_text(_versions_text(record.versions()))
        _write_tables(results.described_as(public_sweep(sweep, layout.spellings)), top / _TABLES)
        places: list[str | Path] = [_SWEEP, _README, _VERSIONS, *layout.files, *(top / _TABLES).iterdir()]
        with exporting(path) as file, ZipFile(file, "w", ZIP_DEFLATED) as archive:
            for each in (top / place for place in places):
                archive.write(each, each.relative_to(top))


def _versions_text(sets: list[Versions]) -> str:
    blocks = ["".join(f"{name}=={version}\n" for name, version in each.items()) for each in reversed(sets)]
    return "\n# Some of the results ran earlier, with these:\n".join(blocks)


def _needs(sweep: Sweep, tree: Node, folder: Path) -> tuple[list[Opened], set[str]]:
    """Return the files that the sweep opens, and the names of its parts that never match stored cells."""
    try:
        now = rehearse(tree, folder, Path.cwd())
    except InputError as error:
        raise InputError(
            f"{error}\nAn export needs the sweep's files, and the working folder that it was submitted from."
        ) from None
    changed = now.differences(sweep)
    unmatched = now.differences(sweep, rehearse(tree, folder, Path.cwd()).sweep) if changed else set()
    for name in sorted(changed - unmatched):
        raise InputError(
            f"{name} has changed since the sweep was submitted, so the export would give other cells than "
            "its tables hold. Undo the change, or submit the sweep again."
        )
    for name in sorted(unmatched):
        warn(f"{name} cannot be matched with stored cells, so it is exported as it is now, unchecked.")
    return now.opened, unmatched


def _included(paths: Sequence[str | PathLike[str]], store: Path) -> list[Opened]:
    files = []
    for path in (expanded(each).resolve() for each in ([paths] if isinstance(paths, str) else paths)):
        if not path.exists():
            raise InputError(f"There is no file {path} to include.")
        inside = (each for each in path.rglob("*") if each.is_file() and "__pycache__" not in each.parts)
        wanted = sorted(each for each in inside if not each.is_relative_to(store))
        files += [Opened(each, each) for each in (wanted if path.is_dir() else [path])]
    return files


def _check_for_secrets(files: Iterable[Path], folder: Path | None) -> None:
    for path in (each for each in dict.fromkeys(files) if each.stat().st_size <= _LONGEST_TEXT):
        text = path.read_text(encoding="utf-8", errors="replace")
        if line := line_with_password(text, is_code=path.suffix == ".py"):
            raise InputError(
                f"{path}, line {line}: This looks like a password, which an export must not hold. "
                "Read it from a variable that you set in your shell."
            )
        if folder and len(folder.parts) > 2 and str(folder) in text:
            warn(f"{path} mentions {folder}, which is a path on this machine alone.")


def _check_unpacked(sweep: Sweep, tree: Node, top: Path, unmatched: set[str]) -> None:
    advice = (
        "Add any file that it lacks with --include, and have your code find files from its own `__file__`."
    )
    try:
        unpacked = rehearse(tree, top, top)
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


def _write_tables(results: Analysis, folder: Path) -> None:
    tables: dict[str, Callable[[], pd.DataFrame]] = {
        "best.csv": results.best,
        "leaderboard.csv": results.leaderboard,
        "transfer.csv": results.transfer,
        "sensitivity.csv": results.sensitivity,
        "configs.csv": results.configs,
        "curves.parquet": partial(results.curves, holdout=results.sweep.holdout_count > 0),
    }
    folder.mkdir(exist_ok=True)
    write_table(results.cell_table({}), folder / "cells.parquet")
    for name, table in tables.items():
        with suppress(InputError):  # this sweep has no such table
            save_table(table(), folder / name)
