"""`submit`, `load`, `track`, `rename` and `delete`."""

from collections.abc import Mapping, Sequence
from os import PathLike
from typing import TYPE_CHECKING, Any

from gtdsweep.core.exceptions import InputError, suggest
from gtdsweep.core.processes.interrupts import interruptible
from gtdsweep.results import Results
from gtdsweep.store.folders import store_folder
from gtdsweep.store.record import Record

if TYPE_CHECKING:
    import pandas as pd

    from gtdsweep.tracking.reading.tracked_runs import TrackedRuns

Folder = str | PathLike[str] | None


@interruptible
def submit(
    sweep: str | PathLike[str] | Mapping[str, Any],
    store: Folder = None,
    *,
    set: Sequence[str] | Mapping[str, Any] = (),
    dry_run: bool = False,
    detach: bool = False,
    executor: str = "ray",
    cpus: int | None = None,
    address: str | None = None,
    cells_per_task: int | None = None,
    engine: str = "auto",
    track: str = "auto",
    tracking_uri: str | None = None,
) -> "Results | pd.DataFrame | str":
    """Run what is missing of a sweep file or dict, and track it. The keywords mirror the command's flags.

    Returns the `Results`; with `dry_run`, a table of counts and estimates; with `detach`, the job's id.
    Raises `InputError` for bad input, and `RunError` if cells failed, after storing the rest.
    """
    from gtdsweep.run.driver import raise_for_failures, run_sweep
    from gtdsweep.run.estimate import estimate
    from gtdsweep.run.settings import Settings
    from gtdsweep.sweep.parse.reader import read_sweep
    from gtdsweep.sweep.resolve import resolve

    settings = Settings(executor, cpus, address, cells_per_task, engine, track, tracking_uri)
    folder = store_folder(store)
    request = read_sweep(sweep, set)
    resolved, registry = resolve(request, solve=not dry_run, cores=settings.local_cores)
    record = Record(folder, resolved.name)
    if dry_run:
        return estimate(resolved, registry, record, settings, request)
    if detach:
        from gtdsweep.cluster import submit_detached

        return submit_detached(resolved, settings, registry)
    results = run_sweep(resolved, registry, record, settings)
    raise_for_failures(record)
    return results


def load(name: str, store: Folder = None, *, tracking_uri: str | None = None) -> "Results | TrackedRuns":
    """Return a sweep's results from a store, or with `tracking_uri` from MLflow alone."""
    if tracking_uri is not None:
        from gtdsweep.tracking import load_tracked

        return load_tracked(name, tracking_uri, store_folder(store))
    return Results.open(store, name)


@interruptible
def track(
    name: str,
    store: Folder = None,
    *,
    level: str = "auto",
    tracking_uri: str | None = None,
    if_changed: bool = False,
) -> None:
    """Bring MLflow up to date with a stored sweep, or raise `RunError`.

    With `if_changed`, nothing is sent if the sweep is as it was when it was last tracked there.
    """
    from gtdsweep.run.settings import TRACKED_LEVELS
    from gtdsweep.tracking import Tracker

    if level not in TRACKED_LEVELS:
        raise InputError(f"There is no level {level!r}. {suggest(level, TRACKED_LEVELS)}")
    record = Record.find(store_folder(store), name)
    tracker = Tracker(record, level, tracking_uri)
    with record.writing():
        tracker.synchronise(Results(record), if_changed)


@interruptible
def rename(
    old: str, new: str, store: Folder = None, *, tracking_uri: str | None = None, store_only: bool = False
) -> None:
    """Rename a stored sweep, and its experiment wherever it has been tracked. Nothing is run again.

    `tracking_uri` gives a tracker's password, or names a further tracker. `store_only` leaves MLflow alone.
    """
    from gtdsweep.handover.renaming import rename_sweep
    from gtdsweep.tracking.following import Follower

    rename_sweep(store_folder(store), old, new, Follower(tracking_uri, store_only).rename)


@interruptible
def delete(
    name: str, store: Folder = None, *, tracking_uri: str | None = None, store_only: bool = False
) -> None:
    """Delete a stored sweep and its runs in MLflow, without asking. The keywords are those of `rename`."""
    from gtdsweep.handover.deleting import delete_sweep
    from gtdsweep.tracking.following import Follower

    delete_sweep(store_folder(store), name, Follower(tracking_uri, store_only).delete)
