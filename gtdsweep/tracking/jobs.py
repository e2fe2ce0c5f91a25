"""What the MLflow process can be asked to do."""

import json
from importlib import import_module
from pathlib import Path
from typing import Any

from mlflow import MlflowClient

from gtdsweep.results import Results
from gtdsweep.store.record import Record
from gtdsweep.tracking import artifacts, database, experiments, names, server
from gtdsweep.tracking.place import Place
from gtdsweep.tracking.runs import summary, sweep_runs
from gtdsweep.tracking.tables import Tables
from gtdsweep.tracking.view import view_tag


def prepare(place: Place) -> None:
    if place.kind == "sqlite":
        with database.writing(place):
            pass
    import_module("gtdsweep.figures.drawing")


def update(place: Place, store: str, name: str, level: str, fingerprint: str) -> int:
    """Returns the number of runs."""
    results = Results(Record(Path(store), name))
    runs = sweep_runs(results, level)
    if place.kind == "http":
        client = server.connect(place)
        experiment = experiments.open_experiment(client, name, None)
        count = server.write_runs(client, experiment, runs)
        _describe(client, experiment.experiment_id, results, level, fingerprint)
        return count
    folder = place.artifact_folder(Path(store))
    with database.writing(place) as (client, engine):
        experiment = experiments.open_experiment(client, name, folder.as_uri())
        with engine.begin() as connection:
            tables = Tables(connection, folder)
            count = tables.write_runs(experiment, runs)
            if place.kind == "sqlite":
                tables.follow_move()
        _describe(client, experiment.experiment_id, results, level, fingerprint)
    return count


def _describe(client: MlflowClient, experiment: str, results: Results, level: str, fingerprint: str) -> None:
    client.set_experiment_tag(experiment, *view_tag(results.sweep))
    client.set_experiment_tag(experiment, names.SUMMARY, json.dumps(summary(results, level)))
    client.set_experiment_tag(experiment, names.FINGERPRINT, fingerprint)


def fetch(place: Place, store: str, name: str) -> dict[str, Any] | None:
    """Restore a sweep into an empty store. If its artifacts are out of reach, return its runs instead."""
    client = server.connect(place) if place.kind == "http" else database.reading(place)
    experiment = experiments.find_experiment(client, name, place.address)
    described = json.loads(experiment.tags[names.SUMMARY])
    groups = experiments.search(client, experiment, f"tags.`{names.LEVEL}` = 'group'")
    run_ids = {int(run.data.tags[names.INDEX]): run.info.run_id for run in groups}

    def download(run_id: str, file: str) -> Path:
        if place.kind == "sqlite":  # the paths in a database that has moved are stale
            return place.artifact_folder(Path(store)) / run_id / file
        return Path(client.download_artifacts(run_id, file, store))

    try:
        artifacts.restore(Record(Path(store), name), run_ids, download)
    except Exception:  # each kind of artifact store has errors of its own
        found = experiments.search(client, experiment, f"tags.`{names.LEVEL}` != ''")
        return described | {"runs": [[run.data.tags, run.data.params, run.data.metrics] for run in found]}
    return None
