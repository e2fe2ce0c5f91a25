"""What a figure shows, as plain numbers. An infinite score is a diverged run, and NaN one not yet made."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from gtdsweep.core.columns import setting_column
from gtdsweep.core.metric import Metric
from gtdsweep.core.spelling import setting_text
from gtdsweep.figures.looks import Look, Palette
from gtdsweep.figures.titles import Columns


class Rows(NamedTuple):
    """Some of a figure's points: whose they are, where on the axes, and what they measure."""

    columns: Columns
    place: Mapping[str, Any]
    measures: Mapping[str, Any]


@dataclass
class Panel(ABC):
    """What one pair of axes shows. Its lines are learners, unless it is one `learner`'s."""

    title: str
    _: KW_ONLY
    learner: str = ""
    columns: dict[str, Columns] = field(default_factory=dict)  # those that identify each line, by its name
    notes: dict[str, str] = field(default_factory=dict)  # what became of a line, such as "diverged"

    @property
    @abstractmethod
    def needs(self) -> tuple[float, float]:
        """The width and height, in ems, at which it is read with ease."""

    @abstractmethod
    def draw(self, axes: Axes, chart: "Chart", palette: Palette) -> None:
        """Draw at the sizes that suit 9-point text. What is drawn through `palette` enters the legend."""

    @abstractmethod
    def rows(self, chart: "Chart") -> Iterator[Rows]:
        """Yield the numbers that it draws."""


@dataclass(frozen=True)
class Chart:
    panels: Sequence[Panel]
    metric: Metric
    quantity: str  # the name of the axis, or of the colours, that shows the scores
    caption: str
    looks: dict[str, Look]  # by the names of the lines, in the legend's order
    seeds: int = 0  # how many a point has, unless it lacks some
    has_hue: bool = False
    is_outdated: bool = False  # an earlier version made its numbers, which may be wrong

    @property
    def fewer_seeds(self) -> str:
        return f"fewer than {self.seeds} seeds"

    def table(self) -> pd.DataFrame:
        """Return a row for each point."""
        parts = [rows for panel in self.panels for rows in panel.rows(self)]
        taken = {name for rows in parts for name in rows.measures}

        def apart(settings: Columns) -> dict[str, Any]:
            return {setting_column(name) if name in taken else name: each for name, each in settings.items()}

        keys = [name for rows in parts for name in apart(rows.columns)]
        keys += [name for rows in parts for name in apart(rows.place)]
        frames = []
        for columns, place, measures in parts:
            fixed = {
                name: str(list(each)) if isinstance(each, tuple) else each for name, each in columns.items()
            }
            values = {**apart({**fixed, **place}), **measures}
            frames.append(pd.DataFrame(values, index=range(np.size(measures["mean"])), dtype=object))
        frame = pd.concat(frames, ignore_index=True)
        frame = frame[list(dict.fromkeys([*keys, *frame]))]
        if self.is_outdated:
            frame["outdated"] = "some of the sweep's results may be wrong; submit again"
        return frame.apply(_typed)


def _typed(column: pd.Series) -> pd.Series:
    """Whole numbers stay whole where some are missing. Values of several kinds become text, as in tables."""
    kind = pd.api.types.infer_dtype(column)
    if kind in ("mixed", "mixed-integer"):
        return column.map(setting_text, na_action="ignore")
    return column.astype("Int64") if kind == "integer" and column.isna().any() else column.infer_objects()
