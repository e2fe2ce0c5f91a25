"""Adding a sweep's cells from another store to this one, so that nothing here is lost or hidden."""

import filecmp
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from gtdsweep.cluster.tools import HEAD_STORE, RAY, failure_of
from gtdsweep.core.exceptions import InputError, RunError
from gtdsweep.core.files.atomic import write_atomically
from gtdsweep.core.files.paths import expanded
from gtdsweep.core.notices import notify, warn
from gtdsweep.store.folders import shelved, usual_folder
from gtdsweep.store.parquet import holds_our_rows, is_sound
from gtdsweep.store.record import Record
from gtdsweep.sweep.model import Group, Sweep


def fetch(record: Record, source: str) -> None:
    """Fetch from `source`, which is a store's folder, a cluster's launch file, or `[user@]host:folder`."""
    path = expanded(source).absolute()
    if path.is_dir():
        return _merge(Record.find(path, record.name), record)
    folder = usual_folder(record.name)
    if path.is_file():
        copy = [*RAY, "rsync-down", str(path), f"~/{HEAD_STORE}/{folder}/"]
    elif ":" in source:
        copy = ["rsync", "--archive", "--", f"{source}{HEAD_STORE if source.endswith(':') else ''}/{folder}/"]
    else:
        raise InputError(f"There is no {path}. Name a cluster's launch file, a store, or [user@]host:store.")
    with TemporaryDirectory() as store:
        theirs = Record(Path(store), record.name)
        theirs.folder.mkdir(parents=True)
        if (cause := failure_of([*copy, f"{theirs.folder}/"])) is not None:
            raise RunError(f"Cannot fetch the sweep {record.name!r} from {source}.\n{cause}")
        return _merge(Record.find(theirs.store, record.name), record)


def _merge(theirs: Record, ours: Record) -> None:
    there = _readable(theirs, "It is skipped.") if ours.exists() else theirs.sweep()
    with ours.writing():
        here = _readable(ours, "The fetched one takes its place.") if ours.exists() and there else None
        is_whole = _copy_rows(theirs, ours)
        if there is None:
            return
        versions = [*(ours.versions() if here else ()), *theirs.versions()]
        if here is None or (here != there and _gives_way(ours, here, theirs, there)):
            ours.save_outcome([], finished=False)
            ours.copy_description(theirs, versions)
            if here:
                notify("Tables now show the sweep as it was submitted there, with all that they showed here.")
        ours.note_versions(versions)
        is_ahead = ours.is_finished() and not (theirs.is_finished() and ours.failures())
        if is_whole and ours.sweep() == there and not is_ahead:
            ours.save_outcome(theirs.failures(), theirs.is_finished())


def _readable(record: Record, otherwise: str) -> Sweep | None:
    try:
        return record.sweep()
    except RunError:
        warn(f"The description of {record.name!r} in {record.store} is damaged. {otherwise}")
        return None


def _copy_rows(theirs: Record, ours: Record) -> bool:
    """Files of rows never change and never share a name. Return whether this store now has them all."""
    files, copied, is_whole = shelved(theirs.folder), 0, True
    for source in files:
        target = ours.folder / (place := source.relative_to(theirs.folder))
        if target.exists() and (is_sound(target) or filecmp.cmp(source, target, shallow=False)):
            continue
        if not holds_our_rows(source):
            warn(f"{place} was not written by a sweep, so it is not fetched.")
        elif not is_sound(source):
            warn(f"{place} is damaged there, so it is skipped. A submit runs its cells again.")
            is_whole = False
        else:
            write_atomically(target, source.read_bytes())
            copied += 1
    notify(f"{ours.name}: {copied:,} of {len(files):,} files are new to the store {ours.store}.")
    return is_whole


def _gives_way(ours: Record, here: Sweep, theirs: Record, there: Sweep) -> bool:
    """Whether tables should show their description. `ours` has the cells of both by now."""
    has_more = _shows_more(ours, there, here)
    if (has_more or theirs.recency() > ours.recency()) and not _shows_more(ours, here, there):
        return True
    if has_more:
        warn(
            "The sweep there has other results than the one here, and neither has them all. Tables still "
            "show it as it was submitted here. The fetched cells are stored, so to see them, submit the "
            "sweep that ran there, or one that has both."
        )
    else:
        notify("Tables still show the sweep as it was submitted here, which has every fetched cell.")
    return False


def _shows_more(record: Record, sweep: Sweep, other: Sweep) -> bool:
    """Whether one description shows a stored result that the other does not."""
    has_other_scores = (
        sweep.holdout_count > other.holdout_count
        or not set(sweep.metrics) <= set(other.metrics)
        or not {each.key for each in sweep.transferred} <= {each.key for each in other.transferred}
    )
    alike: dict[str, list[Group]] = {}
    for group in other.groups:
        alike.setdefault(group.key, []).append(group)
    for group in sweep.groups:
        done = record.read("cells", group, sweep.seeds, sweep.required_columns, []).done
        configs = np.flatnonzero(done.any(axis=1))
        is_shared = np.outer(
            _are_among(group, configs, alike.get(group.key, [])), np.isin(sweep.seeds, other.seeds)
        )
        if len(configs) and (has_other_scores or (done[configs] & ~is_shared).any()):
            return True
    return False


def _are_among(group: Group, configs: np.ndarray, others: list[Group]) -> np.ndarray:
    """A parameter that only one of two groups has is at its default in the other."""
    values, found = group.configurations.values(configs), np.zeros(len(configs), dtype=bool)
    for other in others:
        defaults = {name: np.full(len(configs), x, float) for name, x in other.learner.defaults.items()}
        is_there = other.configurations.find(defaults | values)[1]
        for name in values.keys() - defaults.keys():
            is_there = is_there & (values[name] == group.learner.defaults[name])
        found |= is_there
    return found
