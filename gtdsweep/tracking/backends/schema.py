"""Checking a database before MLflow's client sees it.

The client migrates any database that lacks one of its tables, even to read it. The MLflow that made that
database could then no longer open it.
"""

from collections.abc import Iterator
from contextlib import contextmanager

import mlflow
import sqlalchemy
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import Engine

from gtdsweep.core.exceptions import RunError
from gtdsweep.core.files.cache import cached
from gtdsweep.tracking.backends import private

# This table exists while gtdsweep creates MLflow's, so that work which a kill cut short can be finished.
_UNFINISHED = sqlalchemy.Table(
    "gtdsweep_unfinished", sqlalchemy.MetaData(), sqlalchemy.Column("id", sqlalchemy.Integer)
)
_USE_A_SERVER = "If an MLflow server uses it, give that server's address instead, as in http://HOST:5000."


def is_blank(engine: Engine) -> bool:
    tables = sqlalchemy.inspect(engine).get_table_names()
    return not tables or _UNFINISHED.name in tables


@contextmanager
def creating_tables(engine: Engine) -> Iterator[None]:
    _UNFINISHED.create(engine, checkfirst=True)
    yield
    _UNFINISHED.drop(engine)


def is_outdated(engine: Engine) -> bool:
    """Whether the database has the tables of an older MLflow."""
    found = _revisions_of(engine)
    return bool(found) and found <= set(_revisions()[1:])


def check_version(engine: Engine) -> None:
    """Raise `RunError` unless the database has exactly the tables of the installed MLflow."""
    if (found := _revisions_of(engine)) == {_revisions()[0]}:
        return
    installed = f"the installed one ({mlflow.__version__})"
    if not found:
        raise RunError(
            "it holds tables that are not MLflow's, so it was left as it is. Name another database."
        )
    if is_outdated(engine):
        raise RunError(
            f"its tables are those of an older MLflow than {installed}, so it was left as it is. "
            f"{_USE_A_SERVER} If it is a store's own, `gtdsweep track` migrates it. If it is otherwise yours "
            "alone, back it up and run `mlflow db upgrade` with its URI."
        )
    raise RunError(
        f"its tables are those of a newer MLflow than {installed}, so it was left as it is. "
        f"{_USE_A_SERVER} Otherwise run `pip install --upgrade mlflow`."
    )


def _revisions_of(engine: Engine) -> set[str]:
    """Another program's tables have none, even if Alembic made them."""
    with engine.connect() as connection:
        has_runs = sqlalchemy.inspect(connection).has_table(private.table("runs").name)
        return set(MigrationContext.configure(connection).get_current_heads() if has_runs else ())


def _revisions() -> list[str]:
    """Return the versions of the tables that the installed MLflow knows, the latest first."""

    def read_migrations() -> bytes:
        scripts = ScriptDirectory(private.migrations_folder()).walk_revisions()
        return " ".join(script.revision for script in scripts).encode()

    return cached(f"mlflow-{mlflow.__version__}.revisions", read_migrations).decode().split()
