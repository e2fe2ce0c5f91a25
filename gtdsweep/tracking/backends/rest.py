"""Writing runs to an MLflow server, through its REST API. After a kill, the next update finishes the work."""

import time
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

from mlflow import MlflowClient
from mlflow.entities import Experiment, LoggedModelOutput, Metric, Param, Run, RunTag, ViewType

from gtdsweep.tracking.backends.experiments import OURS, run_key, search
from gtdsweep.tracking.backends.retries import ensure, persist
from gtdsweep.tracking.content import names
from gtdsweep.tracking.content.shown_run import (
    EVER_PRESENT_METRIC,
    ShownRun,
    added_metrics,
    is_our_tag,
    name_to_show,
    our_files,
)

_RUNS_AT_ONCE = 100
_REQUESTS_AT_ONCE = 4  # a server is slower than its client, and `mlflow server` has four workers
_BOOKKEEPING = {names.KEY, names.DIGEST, names.GENERATION, names.REPLACES, names.FILES_PENDING}
_PARENT = "mlflow.parentRunId"

Histories = dict[str, list[Metric]]


class RestWriter:
    """Files wait until every run is written, as the artifact store may be out of reach."""

    def __init__(self, client: MlflowClient, experiment: Experiment) -> None:
        self._client, self._experiment = client, experiment
        self._awaiting_files: list[tuple[Run, ShownRun]] = []

    def write_runs(self, runs: Iterable[ShownRun]) -> int:
        """Make these the experiment's runs, and count them. Whatever a user has added is kept."""
        found = search(self._client, self._experiment.experiment_id, OURS, ViewType.ALL)
        earlier = sorted(found, key=lambda stored: (_is_active(stored), _generation(stored)))
        latest = {run_key(stored): stored for stored in earlier}
        kept, remaining = set[str](), iter(runs)
        with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as pool:
            while some := list(islice(remaining, _RUNS_AT_ONCE)):
                kept.update(pool.map(self._add, [run for run in some if run.key not in latest]))
                kept.update(self._update(run, latest[run.key]) for run in some if run.key in latest)
        for stored in earlier:
            if _is_active(stored) and stored.info.run_id not in kept:
                self._client.delete_run(stored.info.run_id)
        return len(kept)

    def finish_files(self) -> Exception | None:
        """Send the runs' files. If some run still lacks them, return why."""
        try:
            for stored, run in self._awaiting_files:
                self._send_files(stored, run)
        except Exception as error:  # each kind of artifact store has errors of its own
            return error
        return None

    def _update(self, run: ShownRun, stored: Run) -> str:
        """Return the id of the run that now shows `run`."""
        run_id = stored.info.run_id
        if not _is_active(stored):
            self._client.restore_run(run_id)
        if stored.data.tags.get(names.DIGEST) == _contents(run) and stored.info.status == "FINISHED":
            if names.FILES_PENDING in stored.data.tags:
                self._awaiting_files.append((stored, run))
        elif self._can_become(stored, run):
            self._fill(stored, run)
        else:
            run_id = self._add(run, replaced=stored)
            self._client.delete_run(stored.info.run_id)
        return run_id

    def _can_become(self, stored: Run, run: ShownRun) -> bool:
        """A server can neither change a parameter nor take back a metric or a point of a curve."""
        ours, _ = _histories(self._client, stored, run)
        return all(stored.data.params.get(key, value) == value for key, value in run.params.items()) and all(
            {(point.step, point.value) for point in points} == set(run.curves.get(key, ()))
            for key, points in ours.items()
        )

    def _add(self, run: ShownRun, replaced: Run | None = None) -> str:
        """Write a new run, and return its id."""
        tags = run.tags | {names.KEY: run.key, names.RUN_NAME: run.name, names.DIGEST: _contents(run)}
        if replaced:
            earlier = replaced.data.tags
            tags |= {key: value for key, value in earlier.items() if not is_our_tag(key)}
            tags[names.RUN_NAME] = name_to_show(run, earlier, replaced.data.params)
            tags[names.GENERATION] = str(_generation(replaced) + 1)
            tags[names.REPLACES] = " ".join([*earlier.get(names.REPLACES, "").split(), replaced.info.run_id])
        number, start = self._experiment.experiment_id, run.start_time(self._experiment.creation_time)

        def find() -> Run | None:
            twins = search(self._client, number, f"tags.`{names.KEY}` = '{run.key}'")
            return next(
                (t for t in twins if t.data.tags.get(names.REPLACES) == tags.get(names.REPLACES)), None
            )

        self._fill(stored := persist(lambda: self._client.create_run(number, start, tags), find), run)
        return stored.info.run_id

    def _fill(self, stored: Run, run: ShownRun) -> None:
        """A finished run with the right digest lacks nothing but files, so one of the two is written last."""
        run_id, now, earlier = stored.info.run_id, int(time.time() * 1000), stored.data.tags
        for source in _predecessors(self._client, stored):
            _copy_data(self._client, source, stored, run)
        tags = run.tags | {names.RUN_NAME: name_to_show(run, earlier, stored.data.params)}
        for key in set(filter(is_our_tag, earlier)) - tags.keys() - _BOOKKEEPING:
            ensure(self._client.delete_tag, run_id, key)
        metrics = [Metric(key, value, now, 0) for key, value in run.metrics.items()]
        if new_curves := run.curves.keys() - stored.data.metrics.keys():  # they may take several requests
            metrics += [
                Metric(key, value, now, step) for key in new_curves for step, value in run.curves[key]
            ]
            self._client.log_batch(run_id, metrics, tags=[RunTag(names.DIGEST, "none")])
            metrics, earlier = [], earlier | {names.DIGEST: "none"}
        if run.artifacts or names.REPLACES in earlier:
            tags[names.FILES_PENDING] = "true"
            self._awaiting_files.append((stored, run))
        tags |= {names.KEY: run.key, names.DIGEST: _contents(run)}
        changed = [RunTag(*pair) for pair in tags.items() if pair not in earlier.items()]
        params = [Param(*pair) for pair in run.params.items()]
        self._client.log_batch(run_id, metrics, params, changed)
        if stored.info.status != "FINISHED":
            self._client.set_terminated(run_id, end_time=stored.info.start_time)

    def _send_files(self, stored: Run, run: ShownRun) -> None:
        run_id, is_successor = stored.info.run_id, names.REPLACES in stored.data.tags
        with TemporaryDirectory() as folder:
            if is_successor:  # its own files come last, because a user may have logged a newer one since
                for source in (*_predecessors(self._client, stored), stored):
                    for file in self._client.list_artifacts(source.info.run_id):
                        if file.path not in our_files(source.data.tags):
                            self._client.download_artifacts(source.info.run_id, file.path, folder)
            if run.artifacts:
                run.artifacts(Path(folder))
            self._client.log_artifacts(run_id, folder)
        if is_successor:
            ensure(self._client.delete_tag, run_id, names.REPLACES)
        ensure(self._client.delete_tag, run_id, names.FILES_PENDING)


def _contents(run: ShownRun) -> str:
    return names.digest(run.params, run.metrics, run.tags, run.curves, run.artifact_version)


def _generation(stored: Run) -> int:
    return int(stored.data.tags.get(names.GENERATION, 0))


def _is_active(stored: Run) -> bool:
    return stored.info.lifecycle_stage == "active"


def _histories(client: MlflowClient, stored: Run, run: ShownRun) -> tuple[Histories, Histories]:
    """Return our stored metrics that `run` does not simply overwrite, and then the user's."""
    if not (keys := stored.data.metrics.keys() - run.metrics.keys()):
        return {}, {}
    found = {key: client.get_metric_history(stored.info.run_id, key) for key in (*keys, EVER_PRESENT_METRIC)}
    added = added_metrics({key: [p.timestamp for p in points] for key, points in found.items()}, run)
    return {key: found[key] for key in keys - added}, {key: found[key] for key in added}


def _predecessors(client: MlflowClient, stored: Run) -> Iterator[Run]:
    """Yield the runs that still hold additions for this one, the oldest first. `mlflow gc` removes some."""
    for run_id in stored.data.tags.get(names.REPLACES, "").split():
        yield from search(client, stored.info.experiment_id, f"attributes.run_id = '{run_id}'", ViewType.ALL)


def _copy_data(client: MlflowClient, source: Run, target: Run, run: ShownRun) -> None:
    """Copy a user's additions to the run that replaces theirs, but for its tags and files. It can repeat."""
    target_id, taken = target.info.run_id, run.params | target.data.params
    metrics = [point for points in _histories(client, source, run)[1].values() for point in points]
    params = [Param(key, value) for key, value in source.data.params.items() if key not in taken]
    if metrics or params:
        client.log_batch(target_id, metrics, params)
    if (inputs := source.inputs) and (inputs.dataset_inputs or inputs.model_inputs):
        persist(lambda: client.log_inputs(target_id, inputs.dataset_inputs, inputs.model_inputs))
    if models := [model for model in _models(source) if model not in _models(target)]:
        client.log_outputs(target_id, models)
    is_child = f"tags.`{_PARENT}` = '{source.info.run_id}'"
    for child in list(search(client, source.info.experiment_id, is_child)):
        client.set_tag(child.info.run_id, _PARENT, target_id)


def _models(run: Run) -> list[LoggedModelOutput]:
    return run.outputs.model_outputs if run.outputs else []
