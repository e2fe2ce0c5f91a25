"""What a figure shows, as plain numbers. An infinite error is a diverged run, and NaN one not yet made."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np

from gtdsweep.figures.titles import Columns


@dataclass(frozen=True)
class Series:
    """A learner's means, with the ends of their 95% intervals."""

    label: str
    x: np.ndarray
    mean: np.ndarray
    low: np.ndarray
    high: np.ndarray
    lacks_seeds: np.ndarray | bool = False  # the points that rest on only some of the seeds
    is_scattered: bool = False  # the other parameters jump between neighbouring points, as when sampled
    errors: np.ndarray | None = None  # which say what point is best, where the means are not errors


@dataclass
class Panel:
    """Its lines are learners, unless it is one `learner`'s."""

    title: str
    _: KW_ONLY
    learner: str = ""
    columns: dict[str, Columns] = field(default_factory=dict)  # those that identify each line, by its name
    notes: dict[str, str] = field(default_factory=dict)  # what became of a line, such as "diverged"


@dataclass
class Lines(Panel):
    series: list[Series] = field(default_factory=list)
    levels: dict[str, float] = field(default_factory=dict)  # learners that lack the x axis's parameter
    zero_score: float | Series | None = None
    real_features: int | None = None  # in a weights panel, noise features come after this many
    names: tuple[str, ...] = ()  # on an axis of names, those at x = 0, 1, 2 and so on, which no line joins


@dataclass
class Heatmap(Panel):
    """It has a score for each pair of values that has run, and the first is the best configuration's."""

    parameters: tuple[str, str]  # of x and y; "" where the learner has none left
    x: np.ndarray
    y: np.ndarray
    scores: np.ndarray
    lacks_seeds: np.ndarray
    axes: tuple[tuple[float, ...], tuple[float, ...]]  # every value of x and of y
    is_scattered: tuple[bool, bool]
    limits: tuple[float, float] | None  # of the colour scale, which a problem's panels share
    names: tuple[tuple[str, ...], tuple[str, ...]] = ((), ())  # of those values, on an axis of names

    @property
    def cells(self) -> tuple[np.ndarray, np.ndarray]:
        """Each score's column and row."""
        return np.searchsorted(self.axes[0], self.x), np.searchsorted(self.axes[1], self.y)

    @property
    def grid(self) -> np.ndarray:
        """The scores, with a row for each y."""
        grid = np.full([len(axis) or 1 for axis in self.axes], np.nan)
        grid[self.cells] = self.scores
        return grid.T


class Bar(NamedTuple):
    label: str
    columns: Columns
    mean: float
    low: float
    high: float


class Cluster(NamedTuple):
    """The bars of one problem."""

    name: str
    bars: list[Bar]
    zero_score: float | None
    start_score: float = 0  # no bar under it has begun to diverge


@dataclass
class Bars(Panel):
    clusters: list[Cluster]
    baseline: str | None = None


@dataclass(frozen=True)
class Fall:
    """A learner's configurations that have run, the best first."""

    label: str
    scores: np.ndarray
    places: np.ndarray  # in the grid, from 0 to 1
    lacks_seeds: np.ndarray
    parameters: dict[str, list[Any]]

    @property
    def share_diverged(self) -> float:
        return float(np.isinf(self.scores).mean()) if len(self.scores) else np.nan


@dataclass
class Waterfall(Panel):
    falls: list[Fall]
    zero_score: float | None


@dataclass(frozen=True)
class Chart:
    kind: Literal["curves", "sensitivity", "heatmap", "noise", "weights", "bars", "waterfall"]
    panels: Sequence[Panel]
    xlabel: str
    quantity: str
    caption: str
    labels: list[str]  # the whole sweep's, so that a filter changes no learner's look
    seeds: int = 0  # how many a point has, unless it lacks some
    is_count: bool = False  # it shows no error, so less is not better, and its scale is linear from 0
    has_hue: bool = False  # its labels are a column's values, in order
    x_column: str = ""
    is_outdated: bool = False  # an earlier version made its numbers, which may be wrong

    @property
    def fewer_seeds(self) -> str:
        return f"fewer than {self.seeds} seeds"
