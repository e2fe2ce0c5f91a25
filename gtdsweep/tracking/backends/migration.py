"""Bringing a store's own database up to the installed MLflow.

MLflow's migrations are not atomic, so they run on a copy. That replaces the database's contents in one SQLite
transaction, and a kill at any moment leaves either the old tables or the new ones.
"""

import filecmp
import shutil
import sqlite3
from contextlib import closing
from itertools import count
from pathlib import Path

import mlflow
import sqlalchemy

from gtdsweep.core.exceptions import RunError
from gtdsweep.core.files.atomic import replacing
from gtdsweep.core.notices import notify_once
from gtdsweep.tracking.backends import private
from gtdsweep.tracking.process import root_cause


def migrate(path: Path, timeout: float) -> None:
    """Call it as gtdsweep's only writer. Any other program, such as an older UI, waits until it ends."""
    scratch = path.with_name(f".{path.name}.migrating")
    before, after = scratch / "before.db", scratch / "after.db"
    shutil.rmtree(scratch, ignore_errors=True)  # a kill may have left it
    scratch.mkdir(mode=0o700)
    try:
        with closing(sqlite3.connect(path, timeout=timeout)) as database:
            database.executescript("PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE; COMMIT")
            with closing(sqlite3.connect(before)) as copy:
                database.backup(copy)
            _upgrade(shutil.copyfile(before, after))
            backup = _keep(before, path)
            with closing(sqlite3.connect(after)) as copy:
                copy.backup(database)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
    notify_once(f"{path} is migrated to MLflow {mlflow.__version__}. Its backup is {backup.name}, beside it.")


def _upgrade(path: Path) -> None:
    url = sqlalchemy.URL.create("sqlite", database=str(path))
    try:
        private.upgrade_tables(sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool))
    except Exception as error:  # each migration has errors of its own
        raise RunError(
            f"MLflow {mlflow.__version__} could not migrate it, so it was left as it is: {root_cause(error)}"
        ) from None


def _keep(copy: Path, original: Path) -> Path:
    """An earlier backup is never overwritten."""
    names = (original.with_name(f"{original.name}.backup-{number}") for number in count(1))
    backup = next(each for each in names if not each.exists() or filecmp.cmp(copy, each, shallow=False))
    with copy.open("rb") as source, replacing(backup) as file:
        shutil.copymode(original, file.name)
        shutil.copyfileobj(source, file)
    return backup
