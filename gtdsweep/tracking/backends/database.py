"""Opening SQLite and PostgreSQL, and creating MLflow's tables in them, safely beside other writers.

A database is checked before MLflow's client sees it. The client migrates any that lacks one of its tables,
even to read it, and the MLflow that made that database could then no longer open it.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import parse_qsl

import mlflow
import sqlalchemy
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory
from mlflow import MlflowClient
from sqlalchemy import URL, Engine

from gtdsweep.core.exceptions import InputError, RunError
from gtdsweep.core.files.atomic import write_atomically
from gtdsweep.core.files.cache import cached
from gtdsweep.core.files.locks import locked
from gtdsweep.tracking.backends import migration, private
from gtdsweep.tracking.backends.private import empty_sqlite_database
from gtdsweep.tracking.destination import Destination

_CONNECT_SECONDS = 10
_BUSY_SECONDS = 50
_ADVISORY_LOCK = int.from_bytes(b"gtdsweep")
# This table exists while gtdsweep creates MLflow's, so that work which a kill cut short can be finished.
_UNFINISHED = sqlalchemy.Table(
    "gtdsweep_unfinished", sqlalchemy.MetaData(), sqlalchemy.Column("id", sqlalchemy.Integer)
)
_USE_A_SERVER = "If an MLflow server uses it, give that server's address instead, as in http://HOST:5000."


@contextmanager
def writing(destination: Destination) -> Iterator[tuple[MlflowClient, Engine]]:
    """Be gtdsweep's only writer to the database. The system frees the lock however the process ends."""
    engine = _engine(destination)
    if destination.kind == "sqlite":
        path = Path(destination.address)
        with locked(Path(f"{path}.lock"), _BUSY_SECONDS):
            if not path.exists() or not path.stat().st_size:
                # SQLite would roll a deleted database's journal into the new one.
                Path(f"{path}-journal").unlink(missing_ok=True)
                write_atomically(path, _template())
            if destination.is_own and _is_outdated(engine):
                migration.migrate(path, _BUSY_SECONDS)
            yield _writing_client(engine), engine
    else:
        with engine.connect().execution_options(isolation_level="AUTOCOMMIT") as holder:
            holder.execute(sqlalchemy.select(sqlalchemy.func.pg_advisory_lock(_ADVISORY_LOCK)))
            yield _writing_client(engine), engine


def reading(destination: Destination) -> MlflowClient:
    """Return a client of a database that exists already."""
    engine = _engine(destination)
    if (destination.kind == "sqlite" and not Path(destination.address).exists()) or _is_blank(engine):
        raise InputError(f"There is no MLflow database at {destination.address}.")
    return _client(engine)


def uri(destination: Destination) -> str:
    return _url(destination).render_as_string(hide_password=False)


def _url(destination: Destination) -> URL:
    if destination.kind == "sqlite":
        return URL.create("sqlite", database=destination.address)
    options = {"connect_timeout": str(_CONNECT_SECONDS)} | dict(parse_qsl(destination.options))
    return sqlalchemy.make_url(destination.address).set(
        "postgresql+psycopg2", destination.username or None, destination.password or None, query=options
    )


def _engine(destination: Destination) -> Engine:
    options = {"timeout": _BUSY_SECONDS} if destination.kind == "sqlite" else {}
    return sqlalchemy.create_engine(_url(destination), connect_args=options, poolclass=sqlalchemy.NullPool)


def _writing_client(engine: Engine) -> MlflowClient:
    if _is_blank(engine):
        _UNFINISHED.create(engine, checkfirst=True)
        MlflowClient(engine.url.render_as_string(hide_password=False))
        _UNFINISHED.drop(engine)
    return _client(engine)


def _client(engine: Engine) -> MlflowClient:
    _check_version(engine)
    return MlflowClient(engine.url.render_as_string(hide_password=False))


def _template() -> bytes:
    """MLflow takes two seconds to migrate an empty database, so each version's is made once."""
    return cached(f"mlflow-{mlflow.__version__}.db", empty_sqlite_database)


def _is_blank(engine: Engine) -> bool:
    tables = sqlalchemy.inspect(engine).get_table_names()
    return not tables or _UNFINISHED.name in tables


def _is_outdated(engine: Engine) -> bool:
    """Whether the database has the tables of an older MLflow."""
    found = _revisions_of(engine)
    return bool(found) and found <= set(_revisions()[1:])


def _check_version(engine: Engine) -> None:
    """Raise `RunError` unless the database has exactly the tables of the installed MLflow."""
    if (found := _revisions_of(engine)) == {_revisions()[0]}:
        return
    installed = f"the installed one ({mlflow.__version__})"
    if not found:
        raise RunError(
            "it holds tables that are not MLflow's, so it was left as it is. Name another database."
        )
    if _is_outdated(engine):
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
