"""What the MLflow process can be asked to do. Each job can be repeated after a kill, and then finishes.

`rename` and `delete` return what became of the experiment, as the end of a sentence, or nothing.
"""

import json
from contextlib import AbstractContextManager, nullcontext, suppress
from importlib import import_module
from pathlib import Path
from typing import Any

from mlflow import MlflowClient
from mlflow.entities import Experiment
from sqlalchemy import Connection

from gtdsweep.analysis.stored import StoredSweep
from gtdsweep.core.exceptions import InputError
from gtdsweep.export.redaction import public_sweep
from gtdsweep.store.record import Record
from gtdsweep.tracking.backends import database, experiments
from gtdsweep.tracking.backends.bulk import BulkWriter, check_length
from gtdsweep.tracking.backends.experiments import OURS, active, free_name, namesakes, ours_among, search
from gtdsweep.tracking.backends.rest import RestWriter
from gtdsweep.tracking.backends.retries import connect, ensure, persist
from gtdsweep.tracking.content import artifacts, names
from gtdsweep.tracking.content.runs import summary, sweep_runs
from gtdsweep.tracking.content.saved_view import view_tags
from gtdsweep.tracking.destination import Destination
from gtdsweep.tracking.ownership import Proofs
from gtdsweep.tracking.process import root_cause

_NOT_OURS = "may be another store's, so it was left as it is"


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
    folder = destination.artifact_folder(Path(store))
    if destination.kind == "postgresql":
        check_length(folder)
    with _opened(destination, may_create=True) as (client, connection):
        experiment = experiments.claim(
            client, stored.record, destination, lambda: {run.key for run in sweep_runs(stored, level)}
        )
        writer = BulkWriter(connection, experiment, folder) if connection else RestWriter(client, experiment)
        count = writer.write_runs(sweep_runs(stored, level))
        described = {names.SUMMARY: json.dumps(summary(stored, level)), names.FINGERPRINT: fingerprint}
        for tag, value in (view_tags(stored.sweep) | described).items():
            client.set_experiment_tag(experiment.experiment_id, tag, value)
        error = writer.finish_files()
    return count, root_cause(error) if error else None


def rename(destination: Destination, name: str, new: str, proofs: Proofs, only_check: bool) -> str:
    with _opened(destination) as (client, _):
        found = active(namesakes(client, name))
        if not (experiment := ours_among(found, proofs)):
            return _NOT_OURS if found and not only_check else ""
        holders = namesakes(client, new)
        for holder in holders:
            is_anothers = names.OWNER in holder.tags and not ours_among([holder], proofs)
            if not is_anothers and holder.experiment_id != experiment.experiment_id:
                freeing = "Restore and rename it" if holder.lifecycle_stage == "deleted" else "Rename it"
                raise InputError(
                    f"MLflow already has an experiment {holder.name!r}, which is {holder.lifecycle_stage}. "
                    f"{freeing} in MLflow's UI, or choose another name."
                )
        if only_check:
            return ""
        _rename(client, experiment, given := free_name(new, holders))
        return f"is now {given!r}"


def delete(destination: Destination, store: str, name: str, proofs: Proofs) -> str:
    with _opened(destination) as (client, connection):
        found = active(namesakes(client, name, ending=r"( \(deleted \w+\))?"))
        if not (experiment := ours_among(found, proofs)):
            return _NOT_OURS if found else ""
        number = experiment.experiment_id
        if is_kept := any(names.LEVEL not in run.data.tags for run in search(client, number, "")):
            ensure(client.delete_experiment_tag, number, names.SUMMARY)
        if connection:
            writer = BulkWriter(connection, experiment, destination.artifact_folder(Path(store)))
            writer.write_runs([])
            writer.remove_files()
        elif is_kept:
            RestWriter(client, experiment).write_runs([])
        if is_kept:
            ensure(client.delete_experiment_tag, number, names.OWNER)  # so a later namesake may have it
            return "is kept for the runs that you added to it, and the sweep's runs are deleted"
        _rename(client, experiment, f"{name} (deleted {number})")  # a deleted experiment still holds its name
        ensure(client.delete_experiment, number)
        return "is deleted"


def fetch(destination: Destination, store: str, name: str, proofs: Proofs) -> dict[str, Any] | None:
    """Restore a sweep into an empty store. If its artifacts are out of reach, return its runs instead."""
    client = connect(destination) if destination.kind == "http" else database.reading(destination)
    experiment = experiments.find_experiment(client, name, destination.address, proofs)
    described = json.loads(experiment.tags[names.SUMMARY])
    groups = list(search(client, experiment.experiment_id, f"tags.`{names.LEVEL}` = 'group'"))
    run_ids = {int(run.data.tags[names.INDEX]): run.info.run_id for run in groups}

    def download(run_id: str, file: str) -> Path:
        if destination.kind == "sqlite":  # the paths in a database that has moved are stale
            return destination.artifact_folder(Path(store)) / run_id / file
        return Path(client.download_artifacts(run_id, file, store))

    if not any(names.FILES_PENDING in run.data.tags for run in groups):
        with suppress(Exception):  # each kind of artifact store has errors of its own
            artifacts.restore(Record(Path(store), name), run_ids, download)
            return None
    found = search(client, experiment.experiment_id, OURS)
    return described | {"runs": [[run.data.tags, run.data.params, run.data.metrics] for run in found]}


def _opened(
    destination: Destination, may_create: bool = False
) -> AbstractContextManager[tuple[MlflowClient, Connection | None]]:
    if destination.kind == "http":
        return nullcontext((connect(destination), None))
    if not (may_create or destination.is_own):
        database.reading(destination)  # which creates nothing, whereas writing would
    return database.writing(destination)


def _rename(client: MlflowClient, experiment: Experiment, new: str) -> None:
    if names.FIRST_NAME not in experiment.tags:
        client.set_experiment_tag(experiment.experiment_id, names.FIRST_NAME, experiment.name)
    persist(lambda: client.rename_experiment(experiment.experiment_id, new))
