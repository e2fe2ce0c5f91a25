"""Writing runs straight into MLflow's tables, a hundred times faster than its client does.

The tables are not MLflow's public API, so a test compares what this writes with what the client writes.
"""

import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any

from mlflow.entities import Experiment
from sqlalchemy import Connection, delete, select, update

from gtdsweep.core.exceptions import RunError
from gtdsweep.tracking.backends import folders, private
from gtdsweep.tracking.content import names
from gtdsweep.tracking.content.shown_run import ShownRun, added_metrics, name_to_show

_RUNS_AT_ONCE = 5_000
_ROWS_IN_A_STATEMENT = 200
_METRIC = ("run_uuid", "key", "value", "step")
_PAIR = ("run_uuid", "key", "value")
_RUN = ("run_uuid", "name", "start_time", "end_time", "artifact_uri")
_AS_THE_CLIENT_WRITES = {
    "status": "'FINISHED'",
    "lifecycle_stage": "'active'",
    "deleted_time": "NULL",
    "user_id": "'unknown'",
    "source_type": "'UNKNOWN'",
    "source_name": "''",
    "source_version": "''",
    "entry_point_name": "''",
}

Batch = dict[str, ShownRun]  # by id


class BulkWriter:
    """It works in the caller's transaction. A run's files are in `folder`, under the run's id."""

    def __init__(self, connection: Connection, experiment: Experiment, folder: Path) -> None:
        self._connection, self._experiment, self._folder = connection, experiment, folder
        self._artifact_root = f"{folders.folder_uri(folder)}/"
        # Ids are global, and a renamed experiment keeps its runs.
        first_name = experiment.tags.get(names.FIRST_NAME, experiment.name)
        self._prefix = names.digest(first_name, int(experiment.experiment_id))[:8]
        self._is_sqlite = connection.dialect.name == "sqlite"
        self.files_error: Exception | None = None  # why some run lacks its files
        if self._is_sqlite:
            connection.exec_driver_sql("PRAGMA cache_size = -100000")  # kB

    def write_runs(self, runs: Iterable[ShownRun]) -> int:
        """Make these the experiment's runs, and count them. Whatever a user has added is kept."""
        self._refuse_runs_of_a_server()
        table, tags = private.table("runs"), private.table("tags")
        ours = select(table.c.run_uuid, table.c.artifact_uri).where(
            table.c.experiment_id == int(self._experiment.experiment_id),
            table.c.run_uuid.in_(select(tags.c.run_uuid).where(tags.c.key == names.LEVEL)),
        )
        earlier = {row.run_uuid: row.artifact_uri for row in self._connection.execute(ours)}
        count = 0
        for pairs in _batches(self._with_files_written(runs, earlier)):
            batch = dict(sorted(pairs, key=lambda pair: pair[0]))  # indexes fill fastest in order
            known = {run_id: run for run_id, run in batch.items() if earlier.pop(run_id, None) is not None}
            self._write_batch(batch, self._clear(known) if known else {})
            count += len(batch)
        for stale in _batches(earlier):
            retire = update(table).where(table.c.run_uuid.in_(stale), table.c.lifecycle_stage == "active")
            self._connection.execute(retire.values(lifecycle_stage="deleted", deleted_time=_now()))
        # With no statistics, sorting 20,000 runs by a metric takes half a minute.
        for name in ("runs", "tags", "params", "metrics", "latest_metrics"):
            self._connection.exec_driver_sql(f"ANALYZE {private.table(name).name}")
        return count

    def remove_files(self) -> None:
        """Free the room that our files take, and leave any that a user has added."""
        found = {path.name: path for path in self._folder.glob(f"{self._prefix}*")}
        for some in _batches(found):
            for run_id, tags in self._stored("tags", some).items():
                folders.remove_files(found[run_id], tags)
                if not any(found[run_id].iterdir()):
                    found[run_id].rmdir()

    def _refuse_runs_of_a_server(self) -> None:
        """They have ids of the server's choosing, and only the server could copy a user's files from them."""
        table, tags = private.table("runs"), private.table("tags")
        theirs = select(table.c.run_uuid).join(tags, tags.c.run_uuid == table.c.run_uuid)
        theirs = theirs.where(
            table.c.experiment_id == int(self._experiment.experiment_id),
            table.c.lifecycle_stage == "active",
            tags.c.key == names.KEY,
            ~table.c.run_uuid.endswith(tags.c.value),
        )
        if self._connection.execute(theirs.limit(1)).first():
            raise RunError(
                f"the runs of {self._experiment.name!r} were written through an MLflow server, so they were "
                "left as they are. Give that server's address instead, or rename the experiment."
            )

    def _with_files_written(
        self, runs: Iterable[ShownRun], artifact_uris: dict[str, str]
    ) -> Iterator[tuple[str, ShownRun]]:
        with_folders = {path.name for path in self._folder.glob(f"{self._prefix}*")}
        for run in runs:
            run_id = self._prefix + run.key
            has_moved = run_id in artifact_uris and artifact_uris[run_id] != self._artifact_root + run_id
            try:
                if has_moved:
                    folders.bring_files(artifact_uris[run_id], self._folder / run_id)
                if (
                    run.artifacts
                    or run_id in with_folders
                    or (has_moved and (self._folder / run_id).exists())
                ):
                    folders.write_files(run, self._folder / run_id, self._stored("tags", [run_id])[run_id])
            except (OSError, RunError) as error:
                self.files_error = error
                run.tags[names.FILES_PENDING] = "true"
            run.artifacts = None  # frees the group's cells while the run waits in its batch
            yield run_id, run

    def _clear(self, known: Batch) -> dict[str, str]:
        """Delete our tags and metrics from runs that are stored already, and return the names to show."""
        tags, params = self._stored("tags", known), self._stored("params", known)
        table = private.table("tags")
        is_ours = table.c.key.startswith(names.PREFIX) | (table.c.key == names.RUN_NAME)
        self._connection.execute(delete(table).where(table.c.run_uuid.in_(known), is_ours))
        added = self._added_metrics(known)
        for table in map(private.table, ("metrics", "latest_metrics")):
            self._connection.execute(delete(table).where(table.c.run_uuid.in_(known.keys() - added.keys())))
            for run_id, keys in added.items():
                self._connection.execute(
                    delete(table).where(table.c.run_uuid == run_id, table.c.key.not_in(keys))
                )
        return {run_id: name_to_show(run, tags[run_id], params[run_id]) for run_id, run in known.items()}

    def _stored(self, table_name: str, run_ids: Iterable[str]) -> dict[str, dict[str, str]]:
        """Return each run's tags, or its parameters."""
        table, found = private.table(table_name), defaultdict[str, dict[str, str]](dict)
        rows = select(table.c.run_uuid, table.c.key, table.c.value).where(table.c.run_uuid.in_(run_ids))
        for run_id, key, value in self._connection.execute(rows).all():
            found[run_id][key] = value
        return found

    def _added_metrics(self, known: Batch) -> dict[str, set[str]]:
        """Return the metrics that users have logged, for the runs that have any."""
        table = private.table("metrics")
        times: dict[str, dict[str, set[int]]] = {run_id: defaultdict(set) for run_id in known}
        rows = select(table.c.run_uuid, table.c.key, table.c.timestamp).where(table.c.run_uuid.in_(known))
        for run_id, key, timestamp in self._connection.execute(rows).all():
            times[run_id][key].add(timestamp)
        return {id_: keys for id_, run in known.items() if (keys := added_metrics(times[id_], run))}

    def _write_batch(self, batch: Batch, shown_names: dict[str, str]) -> None:
        runs, tags = [], []
        for run_id, run in batch.items():
            start, name = run.start_time(self._experiment.creation_time), shown_names.get(run_id, run.name)
            runs.append((run_id, name, start, start, self._artifact_root + run_id))
            tags += [(run_id, *pair) for pair in (*run.tags.items(), (names.RUN_NAME, name))]
        fixed = _AS_THE_CLIENT_WRITES | {"experiment_id": str(int(self._experiment.experiment_id))}
        changes = ", ".join(f"{name} = excluded.{name}" for name in (*_RUN[1:], *fixed))
        self._insert("runs", _RUN, runs, fixed, f"ON CONFLICT (run_uuid) DO UPDATE SET {changes}")
        self._insert("tags", _PAIR, tags, {})
        params = [(run_id, *pair) for run_id, run in batch.items() for pair in run.params.items()]
        overwrite = "ON CONFLICT (key, run_uuid) DO UPDATE SET value = excluded.value"
        self._insert("params", _PAIR, params, {}, overwrite)
        scalars = [(run_id, *pair, 0) for run_id, run in batch.items() for pair in run.metrics.items()]
        curves = [
            [(run_id, key, value, step) for step, value in points]
            for run_id, run in batch.items()
            for key, points in run.curves.items()
        ]
        fixed = {"timestamp": str(_now()), "is_nan": "FALSE"}
        self._insert("metrics", _METRIC, chain(scalars, *curves), fixed)
        self._insert("latest_metrics", _METRIC, scalars + [curve[-1] for curve in curves], fixed)

    def _insert(
        self,
        table: str,
        columns: tuple[str, ...],
        rows: Iterable[tuple],
        fixed: dict[str, str],
        ending: str = "",
    ) -> None:
        """Insert rows. `fixed` has the SQL of the values that they all share.

        Giving the driver many rows in a statement takes half the time of `executemany`, and OR ROLLBACK
        spares SQLite a journal for each statement.
        """
        verb, mark = ("INSERT OR ROLLBACK", "?") if self._is_sqlite else ("INSERT", "%s")
        start = f"{verb} INTO {private.table(table).name} ({', '.join([*columns, *fixed])}) VALUES"
        row = f"({', '.join([mark] * len(columns) + [*fixed.values()])})"
        cursor = self._connection.connection.cursor()
        for some in _batches(rows, _ROWS_IN_A_STATEMENT):
            cursor.execute(f"{start} {', '.join([row] * len(some))} {ending}", [*chain.from_iterable(some)])


def _batches(items: Iterable[Any], size: int = _RUNS_AT_ONCE) -> Iterator[list[Any]]:
    remaining = iter(items)
    while batch := list(islice(remaining, size)):
        yield batch


def _now() -> int:
    return int(time.time() * 1000)
