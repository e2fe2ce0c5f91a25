"""MLflow's UI on a store, served by the calling process so that no child can outlive it."""

import os
import socket
import sqlite3
import warnings
from contextlib import suppress
from pathlib import Path

from gtdsweep.core.exceptions import InputError, RunError
from gtdsweep.core.notices import notify
from gtdsweep.store.record import Record
from gtdsweep.tracking.causes import root_cause
from gtdsweep.tracking.content.ownership import is_proven
from gtdsweep.tracking.content.saved_view import view_path, view_tags
from gtdsweep.tracking.destination import Destination
from gtdsweep.tracking.places import Places
from gtdsweep.tracking.process import NO_TELEMETRY

_HOST = "127.0.0.1"
_LINKS = 10
_SETTINGS = {
    "MLFLOW_LOGGING_LEVEL": "ERROR",
    "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
    "MLFLOW_ENABLE_AI_GATEWAY": "false",
    "MLFLOW_MODEL_CATALOG_URI": "",  # or it is downloaded
}


def serve(store: Path, port: int) -> None:
    """Serve until interrupted. This changes global settings, so only a command should call it."""
    destination = Destination.of_store(store)
    if not Path(destination.address).exists():
        fix = (
            "Run `gtdsweep track NAME`." if Record.all(store) else "Submit one, or name another with --store."
        )
        raise InputError(f"The store {store} has no tracked sweep. {fix}")
    try:
        listener = socket.create_server((_HOST, port))
    except OSError as error:
        cause = os.strerror(error.errno or 0)
        raise RunError(f"Cannot listen on port {port}: {cause}. Choose another with --port.") from None
    with listener:
        os.environ.update(NO_TELEMETRY | _SETTINGS)
        os.environ.pop("MLFLOW_TRACKING_URI", None)
        warnings.simplefilter("ignore")
        _serve_database(destination, store, listener)


def _serve_database(destination: Destination, store: Path, listener: socket.socket) -> None:
    import uvicorn
    from mlflow.exceptions import MlflowException
    from sqlalchemy.exc import DBAPIError

    from gtdsweep.tracking.backends import database, experiments, folders, private
    from gtdsweep.tracking.ui_fixes import fix_ui

    artifacts = destination.artifact_folder(store)
    try:
        with database.writing(destination) as (client, engine), engine.begin() as connection:
            folders.follow_move(connection, artifacts)
    except (RunError, OSError, sqlite3.Error, DBAPIError, MlflowException) as error:
        raise RunError(
            f"Cannot open {destination.address}: {root_cause(error).rstrip('.')}. You can also move the file "
            "aside and run `gtdsweep track NAME`, which makes a new one without what you added to the runs."
        ) from None
    os.environ.update(private.server_variables(database.uri(destination), folders.folder_uri(artifacts)))
    app, pages = private.server_applications()
    fix_ui(pages, client)
    for experiment in (shown := experiments.sweeps(client))[:_LINKS]:
        with suppress(InputError, RunError, MlflowException):  # an earlier version saved other views
            record = Record.find(store, experiment.name)
            if is_proven(experiment.tags, Places(record).proofs(destination)):
                for name, view in view_tags(record.sweep()).items() - experiment.tags.items():
                    client.set_experiment_tag(experiment.experiment_id, name, view)
    address = "http://{}:{}".format(*listener.getsockname())
    links = [f"  {each.name}: {address}{view_path(each.experiment_id)}" for each in shown]
    notify("\n".join([f"The MLflow UI is at {address} (Ctrl-C stops it).", *links[:_LINKS]]))
    uvicorn.Server(uvicorn.Config(app, log_level="error", timeout_graceful_shutdown=2)).run([listener])
