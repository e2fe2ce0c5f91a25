"""Opening SQLite and PostgreSQL, and creating MLflow's tables in them, safely beside other writers."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import parse_qsl

import mlflow
import sqlalchemy
from mlflow import MlflowClient
from sqlalchemy import URL, Engine

from gtdsweep.core.exceptions import InputError
from gtdsweep.core.files.atomic import write_atomically
from gtdsweep.core.files.cache import cached
from gtdsweep.core.files.locks import locked
from gtdsweep.tracking.backends import migration, schema
from gtdsweep.tracking.backends.private import empty_sqlite_database
from gtdsweep.tracking.destination import Destination

_CONNECT_SECONDS = 10
_BUSY_SECONDS = 50
_ADVISORY_LOCK = int.from_bytes(b"gtdsweep")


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
            if destination.is_own and schema.is_outdated(engine):
                migration.migrate(path, _BUSY_SECONDS)
            yield _writing_client(engine), engine
    else:
        with engine.connect().execution_options(isolation_level="AUTOCOMMIT") as holder:
            holder.execute(sqlalchemy.select(sqlalchemy.func.pg_advisory_lock(_ADVISORY_LOCK)))
            yield _writing_client(engine), engine


def reading(destination: Destination) -> MlflowClient:
    """Return a client of a database that exists already."""
    engine = _engine(destination)
    if (destination.kind == "sqlite" and not Path(destination.address).exists()) or schema.is_blank(engine):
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
    if schema.is_blank(engine):
        with schema.creating_tables(engine):
            MlflowClient(engine.url.render_as_string(hide_password=False))
    return _client(engine)


def _client(engine: Engine) -> MlflowClient:
    schema.check_version(engine)
    return MlflowClient(engine.url.render_as_string(hide_password=False))


def _template() -> bytes:
    """MLflow takes two seconds to migrate an empty database, so each version's is made once."""
    return cached(f"mlflow-{mlflow.__version__}.db", empty_sqlite_database)
