"""A run as it should appear in MLflow, and telling that from a user's additions, which an update keeps."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from gtdsweep.store import migration
from gtdsweep.tracking.content import names

KEY_LENGTH = 24
LONGEST_NAME = 250
# Every write of a run logs this metric, and gives all of its points one timestamp.
EVER_PRESENT_METRIC = "diverged"


@dataclass(slots=True)
class ShownRun:
    key: str  # hexadecimal digits that stand for its identity in the sweep
    position: int  # 0 for a group, and then by rank
    tags: dict[str, str]
    params: dict[str, str]
    metrics: dict[str, float]  # all finite
    curves: dict[str, list[tuple[int, float]]] = field(default_factory=dict)
    artifacts: Callable[[Path], None] | None = None  # writes the run's files into a folder
    artifact_version: str = ""

    @property
    def name(self) -> str:
        return self.tags[names.GIVEN_NAME]

    def start_time(self, experiment_time: int | None) -> int:
        """The UI lists the newest run first, so a better run is given a later start."""
        return (experiment_time or 0) - self.position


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
