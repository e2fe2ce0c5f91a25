"""The driver's side of tracking."""

import shlex

from gtdsweep.analysis.stored import StoredSweep
from gtdsweep.core.exceptions import InputError, RunError
from gtdsweep.core.notices import notify, warn
from gtdsweep.store.record import Record
from gtdsweep.tracking.content.levels import choose_level, run_count, run_limit
from gtdsweep.tracking.destination import VARIABLE, Destination, variable_fault
from gtdsweep.tracking.places import Places
from gtdsweep.tracking.process import MlflowProcess
from gtdsweep.tracking.stamp import Stamp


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
        level, address = (
            choose_level(stored.sweep, self._level, self._destination),
            self._destination.address,
        )
        stamp = Stamp(stored, level, self._destination)
        if if_changed and stamp.is_current():
            notify(f"MLflow is up to date, at level {level}, for {self._record.name} in {address}.")
            return
        Places(self._record).save()  # the stamp may be all that shows which experiment is this sweep's
        stamp.clear()
        count = run_count(stored.sweep, level)
        if self._destination.kind == "http" or count > run_limit(self._destination):
            notify(f"MLflow: sending up to {count:,} runs. Ctrl-C loses no results.")
        count, files_fault = (self._process or MlflowProcess(self._destination)).call(
            "update",
            store=str(self._record.store),
            name=self._record.name,
            level=level,
            fingerprint=stamp.fingerprint,
        )
        notify(f"MLflow: {count:,} runs, at level {level}, for {self._record.name} in {address}.")
        if files_fault:
            cause = self._destination.without_passwords(files_fault).rstrip(".")
            warn(
                f"The runs are tracked, but their files could not be written to MLflow's artifact store: "
                f"{cause}. To add them later, run: {self._catch_up_command()}"
            )
        else:
            stamp.save()

    def close(self) -> None:
        """End what `prepare` started. Dropping the tracker, or exiting, does so too."""
        if self._process:
            self._process.stop()
        self._process = None

    def _catch_up_command(self) -> str:
        words = ["gtdsweep", "track", self._record.name, "--store", str(self._record.store)]
        words += ["--level", self._level] * (self._level != "auto")
        words += ["--tracking-uri", "URI"] * (self._destination != Destination.of_store(self._record.store))
        return shlex.join(words)
