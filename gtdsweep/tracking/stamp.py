"""Finding out whether MLflow is up to date, without the seconds that importing it takes."""

import sqlite3
from contextlib import closing
from pathlib import Path

from gtdsweep.analysis.stored import StoredSweep
from gtdsweep.core.files.atomic import write_atomically
from gtdsweep.store.contents import STAMP
from gtdsweep.store.record import Record
from gtdsweep.store.versions import installed_version
from gtdsweep.tracking.content import names
from gtdsweep.tracking.content.digest import digest
from gtdsweep.tracking.destination import Destination
from gtdsweep.version import VERSION

_IN_DATABASE = """
    SELECT 1 FROM experiments JOIN experiment_tags USING (experiment_id)
    WHERE lifecycle_stage = 'active' AND key = ? AND value = ?
"""


def saved_fingerprint(record: Record) -> str | None:
    path = record.folder / STAMP
    return path.read_bytes().decode(errors="replace") if path.exists() else None


class Stamp:
    """A file that holds the fingerprint of the last update that ran to its end."""

    def __init__(self, stored: StoredSweep, level: str, destination: Destination) -> None:
        self._record, self._destination = stored.record, destination
        self._path = self._record.folder / STAMP
        files = sorted(path.name for path in self._record.folder.glob("*/*/*.parquet"))
        self.fingerprint = digest(
            VERSION,
            installed_version("mlflow") if destination.is_own else "",  # an upgrade migrates it
            level,
            destination.address,
            str(self._record.store),
            stored.sweep.model_dump_json(),
            files,
        )

    def is_current(self) -> bool:
        is_saved = saved_fingerprint(self._record) == self.fingerprint
        return is_saved and (self._destination.kind != "sqlite" or self._is_in_database())

    def _is_in_database(self) -> bool:
        """The file may have been deleted, and perhaps made again by another sweep."""
        try:
            uri = f"{Path(self._destination.address).as_uri()}?mode=ro"
            with closing(sqlite3.connect(uri, uri=True, timeout=1)) as database:
                wanted = (names.FINGERPRINT, self.fingerprint)
                found = database.execute(_IN_DATABASE, wanted).fetchone()
        except sqlite3.Error:
            return False
        return bool(found) and self._destination.artifact_folder(self._record.store).is_dir()

    def clear(self) -> None:
        self._path.unlink(missing_ok=True)

    def save(self) -> None:
        write_atomically(self._path, self.fingerprint.encode())
