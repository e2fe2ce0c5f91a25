"""`load`, given a tracking URI."""

import shutil
import tempfile
import weakref
from pathlib import Path

from gtdsweep.analysis.stored import StoredSweep
from gtdsweep.core.notices import warn
from gtdsweep.results import Results
from gtdsweep.store import migration
from gtdsweep.store.record import Record
from gtdsweep.tracking.content import names
from gtdsweep.tracking.content.ownership import Proofs
from gtdsweep.tracking.destination import Destination
from gtdsweep.tracking.places import Places
from gtdsweep.tracking.process import MlflowProcess
from gtdsweep.tracking.reading.tracked_runs import TrackedRuns


def load_tracked(name: str, tracking_uri: str, store: Path | None = None) -> Results | TrackedRuns:
    """Return a sweep's full results, or only its runs if its artifacts cannot be reached.

    If several stores have tracked this name, `store` says whose it is.
    Full results lie in a temporary store, which lasts as long as they do.
    """
    destination = Destination.parse(tracking_uri)
    proofs: Proofs = set()
    if store and (tracked_from := Record(store, name)).exists():
        places = Places(tracked_from)
        proofs = places.proofs(Destination.choose(tracking_uri, store)) | places.signs()
    record = Record(Path(tempfile.mkdtemp(prefix="gtdsweep-")), name)
    weakref.finalize(record, shutil.rmtree, record.store, ignore_errors=True)
    found = MlflowProcess(destination).call("fetch", store=str(record.store), name=name, proofs=proofs)
    if found is None:
        return Results(StoredSweep(record))
    found, doubt = migration.current_experiment(found)
    tracked = TrackedRuns(name, found)
    warn(tracked.missing)
    for remark in dict.fromkeys(
        tags[names.OUTDATED] for tags, _, _ in found["runs"] if names.OUTDATED in tags
    ):
        warn(f"Some of these results are from an earlier version: {remark}.")
    if doubt:
        warn(doubt)
    return tracked
