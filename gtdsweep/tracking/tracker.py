"""Keeping MLflow in step with a stored sweep, as it is run, renamed or deleted."""

import shlex
import sqlite3
from contextlib import closing
from pathlib import Path
from typing import Any

from gtdsweep.analysis.stored import StoredSweep
from gtdsweep.core.exceptions import InputError, RunError
from gtdsweep.core.files.atomic import write_atomically
from gtdsweep.core.notices import notify, warn
from gtdsweep.store.folders import STAMP
from gtdsweep.store.record import Record, installed_version
from gtdsweep.sweep.model import Sweep
from gtdsweep.sweep.pools import pools_of
from gtdsweep.tracking.content import names
from gtdsweep.tracking.destination import VARIABLE, Destination, variable_fault
from gtdsweep.tracking.ownership import Ownership, saved_fingerprint
from gtdsweep.tracking.process import MlflowProcess
from gtdsweep.version import VERSION

_MOST_RUNS, _MOST_RUNS_OVER_HTTP = 25_000, 2_000  # at level `auto`
_IN_DATABASE = """
    SELECT 1 FROM experiments JOIN experiment_tags USING (experiment_id)
    WHERE lifecycle_stage = 'active' AND key = ? AND value = ?
"""


def run_count(sweep: Sweep, level: str) -> int:
    """Each level includes the coarser ones."""
    pools = pools_of(sweep)
    configs = sum(min(pool.size, names.LEADERS) if level == "best" else pool.size for pool in pools)
    return len(pools) + configs + (sweep.cell_count if level == "cells" else 0)


def choose_level(sweep: Sweep, level: str, destination: Destination) -> str:
    limit = _MOST_RUNS_OVER_HTTP if destination.kind == "http" else _MOST_RUNS
    fitting = (each for each in ("cells", "configs") if run_count(sweep, each) <= limit)
    return next(fitting, "best") if level == "auto" else level


class Tracker:
    """It keeps MLflow in step with one sweep. Use it as the record's writer, so that no updates overlap."""

    def __init__(self, record: Record, level: str = "auto", tracking_uri: str | None = None) -> None:
        self._record, self._level = record, level
        self._destination = Destination.choose(tracking_uri, record.store)
        if level != "none" and not tracking_uri and (fault := variable_fault()):
            warn(f"{VARIABLE} is ignored, and the sweep is tracked in {self._destination.address}. {fault}")
        self._process: MlflowProcess | None = None

    def prepare(self) -> None:
        """Start loading MLflow, and creating a SQLite database, in the background."""
        if self._level != "none":
            self._process = MlflowProcess(self._destination)
            self._process.send("prepare")

    def update(self, stored: StoredSweep) -> None:
        """Bring MLflow up to date if anything has changed. A failure is only a warning."""
        if self._level == "none":
            return
        try:
            self.synchronise(stored, if_changed=True)
        except (InputError, RunError, OSError) as error:
            warn(f"{error} The results are stored. To catch up, run: {self._catch_up_command()}")

    def synchronise(self, stored: StoredSweep, if_changed: bool = False) -> None:
        """Bring MLflow up to date, or raise `RunError`."""
        level = choose_level(stored.sweep, self._level, self._destination)
        fingerprint, address = self._fingerprint(stored, level), self._destination.address
        if if_changed and self._is_current(fingerprint):
            notify(f"MLflow is up to date, at level {level}, for {self._record.name} in {address}.")
            return
        Ownership(self._record).save()  # the fingerprint may be all that shows which experiment is ours
        (self._record.folder / STAMP).unlink(missing_ok=True)
        count = run_count(stored.sweep, level)
        if self._destination.kind == "http" or count > _MOST_RUNS:
            notify(f"MLflow: sending up to {count:,} runs. Ctrl-C loses no results.")
        count, files_fault = (self._process or MlflowProcess(self._destination)).call(
            "update",
            store=str(self._record.store),
            name=self._record.name,
            level=level,
            fingerprint=fingerprint,
        )
        notify(f"MLflow: {count:,} runs, at level {level}, for {self._record.name} in {address}.")
        if files_fault:
            cause = self._destination.without_passwords(files_fault).rstrip(".")
            warn(
                f"The runs are tracked, but their files could not be written to MLflow's artifact store: "
                f"{cause}. To add them later, run: {self._catch_up_command()}"
            )
        else:
            write_atomically(self._record.folder / STAMP, fingerprint.encode())

    def close(self) -> None:
        """End what `prepare` started. Dropping the tracker, or exiting, does so too."""
        if self._process:
            self._process.stop()
        self._process = None

    def _fingerprint(self, stored: StoredSweep, level: str) -> str:
        """It shows whether MLflow is up to date, without the seconds that importing MLflow takes."""
        mlflow = installed_version("mlflow") if self._destination.is_own else ""  # an upgrade migrates it
        place = self._destination.address, str(self._record.store)
        return names.digest(
            VERSION, mlflow, level, *place, stored.sweep.model_dump_json(), self._record.file_names()
        )

    def _is_current(self, fingerprint: str) -> bool:
        if saved_fingerprint(self._record) != fingerprint:
            return False
        if self._destination.kind != "sqlite":
            return True
        try:  # the file may have been deleted, and perhaps made again by another sweep
            uri = f"{Path(self._destination.address).as_uri()}?mode=ro"
            with closing(sqlite3.connect(uri, uri=True, timeout=1)) as database:
                found = database.execute(_IN_DATABASE, (names.FINGERPRINT, fingerprint)).fetchone()
        except sqlite3.Error:
            return False
        return bool(found) and self._destination.artifact_folder(self._record.store).is_dir()

    def _catch_up_command(self) -> str:
        words = ["gtdsweep", "track", self._record.name, "--store", str(self._record.store)]
        if self._level != "auto":
            words += ["--level", self._level]
        if self._destination != Destination.of_store(self._record.store):
            words += ["--tracking-uri", "URI"]
        return shlex.join(words)


def rename_experiments(record: Record, new: str, tracking_uri: str | None) -> None:
    """Call it as the record's writer, and before the store changes, as only the store knows the trackers."""
    ownership = Ownership(record)
    destinations = ownership.destinations(tracking_uri)
    # Checking comes first, so that a name which one tracker refuses is taken by none.
    for only_check, some in ((True, destinations[1:]), (False, destinations)):
        for each in some:
            proofs = ownership.proofs(each) | ownership.signs()
            _change(record, each, "rename", new=new, proofs=proofs, only_check=only_check)


def delete_experiments(record: Record, tracking_uri: str | None) -> None:
    """Call it as `rename_experiments` is called."""
    ownership = Ownership(record)
    for each in ownership.destinations(tracking_uri):
        _change(record, each, "delete", store=str(record.store), proofs=ownership.proofs(each))


def _change(record: Record, destination: Destination, job: str, **arguments: Any) -> None:
    try:
        outcome = MlflowProcess(destination).call(job, name=record.name, **arguments)
    except RunError as error:
        raise RunError(
            f"{error} The store is unchanged. Try again, with --tracking-uri if the tracker needs a "
            "password, or with --store-only to leave MLflow as it is."
        ) from error
    if outcome:
        notify(f"MLflow: the experiment {record.name!r} in {destination.address} {outcome}.")
