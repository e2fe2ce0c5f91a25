"""Telling what gtdsweep wrote on a run from what a user has added to it, which an update must keep."""

from collections.abc import Collection, Mapping

from gtdsweep.store import migration
from gtdsweep.tracking.content import names
from gtdsweep.tracking.content.shown_run import ShownRun

# Every write of a run logs this metric, and gives all of its points one timestamp.
EVER_PRESENT_METRIC = "diverged"

Proofs = set[tuple[str, str | None]]  # tags, of which a sweep's experiment has one; None stands for absence


def is_a_sweeps(experiment_tags: Mapping[str, str]) -> bool:
    return any(tag.startswith(names.PREFIX) for tag in experiment_tags)


def is_proven(experiment_tags: Mapping[str, str], proofs: Proofs) -> bool:
    """Whether an experiment is this store's, as another store's sweep may have the same name."""
    return is_a_sweeps(experiment_tags) and any(experiment_tags.get(tag) == value for tag, value in proofs)


def added_metrics(timestamps: Mapping[str, Collection[int]], run: ShownRun) -> set[str]:
    """Return a user's metrics, given the timestamps of those that are stored. `run` is about to be written.

    Names cannot tell, as a user may well log `holdout` on a runner-up, or a metric that the sweep left out.
    """
    ours = set(timestamps.get(EVER_PRESENT_METRIC, ()))
    added = {name for name, times in timestamps.items() if ours.isdisjoint(times)}
    return added - run.metrics.keys() - run.curves.keys()


def is_our_tag(name: str) -> bool:
    return name.startswith(names.PREFIX) or name == names.RUN_NAME


def our_files(tags: Mapping[str, str]) -> tuple[str, ...]:
    """Return the names of the files that gtdsweep writes on a run with these tags."""
    if tags.get(names.LEVEL) == "group":
        return (names.CELLS_FILE, names.RECORD_FILE) if tags.get(names.INDEX) == "0" else (names.CELLS_FILE,)
    return (names.FIGURE_FILE,) if names.WINNER in tags and names.NO_FIGURE not in tags else ()


def name_to_show(run: ShownRun, tags: Mapping[str, str], params: Mapping[str, str]) -> str:
    """Return the name that a user gave to the stored run with these tags and parameters, or else ours."""
    name = tags.get(names.RUN_NAME)
    return name if name and not migration.is_given_name(name, tags, params) else run.name
