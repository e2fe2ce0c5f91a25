"""What the MLflow process can be asked to do."""

import json
from contextlib import AbstractContextManager, nullcontext, suppress
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from mlflow import MlflowClient
from mlflow.entities import Experiment
from sqlalchemy import Engine

from gtdsweep.analysis.stored import StoredSweep
from gtdsweep.export.redaction import public_sweep
from gtdsweep.store.record import Record
from gtdsweep.tracking.backends import database, experiments, folders
from gtdsweep.tracking.backends.bulk import BulkWriter
from gtdsweep.tracking.backends.rest import RestWriter
from gtdsweep.tracking.backends.retries import connect
from gtdsweep.tracking.content import artifacts, names
from gtdsweep.tracking.content.runs import summary, sweep_runs
from gtdsweep.tracking.content.saved_view import view_tags
from gtdsweep.tracking.destination import Destination
from gtdsweep.tracking.ownership import Ownership, Proofs
from gtdsweep.tracking.process import root_cause


def prepare(destination: Destination) -> None:
    if destination.kind == "sqlite":
        with database.writing(destination):
            pass
    import_module("gtdsweep.figures.plotting")


def update(
    destination: Destination, store: str, name: str, level: str, fingerprint: str
) -> tuple[int, str | None]:
    """Return the number of runs, and the reason if some lack their files."""
    stored = StoredSweep(Record(Path(store), name))
    stored = stored.described_as(public_sweep(stored.sweep, {}))
    runs = sweep_runs(stored, level)
    writer: RestWriter | BulkWriter
    if destination.kind == "http":
        client = connect(destination)
        experiment = _claim(client, stored, level, destination, None)
        with TemporaryDirectory() as outbox:
            writer = RestWriter(client, experiment, Path(outbox))
            count = writer.write_runs(runs)
            _describe(client, experiment.experiment_id, stored, level, fingerprint)
            writer.send_files()
    else:
        folder = destination.artifact_folder(Path(store))
        if destination.kind == "postgresql":
            folders.check_length(folder)
        with database.writing(destination) as (client, engine):
            experiment = _claim(client, stored, level, destination, folders.folder_uri(folder))
            with engine.begin() as connection:
                if destination.kind == "sqlite":
                    folders.follow_move(connection, folder)
                writer = BulkWriter(connection, experiment, folder)
                count = writer.write_runs(runs)
            _describe(client, experiment.experiment_id, stored, level, fingerprint)
    return count, root_cause(writer.files_error) if writer.files_error else None


def _claim(
    client: MlflowClient, stored: StoredSweep, level: str, destination: Destination, folder: str | None
) -> Experiment:
    def run_keys() -> set[str]:
        return {run.key for run in sweep_runs(stored, level)}

    ownership = Ownership(stored.record)
    proofs, tags = ownership.proofs(destination), ownership.new_tags(destination)
    return experiments.claim_experiment(
        client, stored.record.name, folder, proofs, ownership.signs(), tags, run_keys
    )


def _describe(
    client: MlflowClient, experiment: str, stored: StoredSweep, level: str, fingerprint: str
) -> None:
    for name, view in view_tags(stored.sweep).items():
        client.set_experiment_tag(experiment, name, view)
    client.set_experiment_tag(experiment, names.SUMMARY, json.dumps(summary(stored, level)))
    client.set_experiment_tag(experiment, names.FINGERPRINT, fingerprint)


def rename(destination: Destination, name: str, new: str, proofs: Proofs, only_check: bool) -> str:
    """Return what became of the experiment."""
    with _opened(destination) as (client, _):
        return experiments.rename(client, name, new, proofs, only_check)


def delete(destination: Destination, store: str, name: str, proofs: Proofs) -> str:
    """Return what became of the experiment."""
    with _opened(destination) as (client, engine):

        def clear(experiment: Experiment, with_runs: bool) -> None:
            if engine:
                with engine.begin() as connection:
                    writer = BulkWriter(connection, experiment, destination.artifact_folder(Path(store)))
                    writer.write_runs([])
                    writer.remove_files()
            elif with_runs:
                RestWriter(client, experiment, Path()).write_runs([])

        return experiments.delete(client, name, proofs, clear)


def _opened(destination: Destination) -> AbstractContextManager[tuple[MlflowClient, Engine | None]]:
    if destination.kind == "http":
        return nullcontext((connect(destination), None))
    if not destination.is_own:
        database.reading(destination)  # which creates nothing, whereas writing would
    return database.writing(destination)


def fetch(destination: Destination, store: str, name: str, proofs: Proofs) -> dict[str, Any] | None:
    """Restore a sweep into an empty store. If its artifacts are out of reach, return its runs instead."""
    client = connect(destination) if destination.kind == "http" else database.reading(destination)
    experiment = experiments.find_experiment(client, name, destination.address, proofs)
    described = json.loads(experiment.tags[names.SUMMARY])
    groups = list(experiments.search(client, experiment.experiment_id, f"tags.`{names.LEVEL}` = 'group'"))
    run_ids = {int(run.data.tags[names.INDEX]): run.info.run_id for run in groups}

    def download(run_id: str, file: str) -> Path:
        if destination.kind == "sqlite":  # the paths in a database that has moved are stale
            return destination.artifact_folder(Path(store)) / run_id / file
        return Path(client.download_artifacts(run_id, file, store))

    if not any(names.FILES_PENDING in run.data.tags for run in groups):
        with suppress(Exception):  # each kind of artifact store has errors of its own
            artifacts.restore(Record(Path(store), name), run_ids, download)
            return None
    found = experiments.search(client, experiment.experiment_id, experiments.OURS)
    return described | {"runs": [[run.data.tags, run.data.params, run.data.metrics] for run in found]}
