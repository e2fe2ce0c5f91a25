"""The part of a sweep that a figure is asked to show."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from gtdsweep.analysis.filters import Filter
from gtdsweep.analysis.stored import Across, StoredSweep
from gtdsweep.core.exceptions import InputError
from gtdsweep.core.metric import Metric
from gtdsweep.core.scores import Score
from gtdsweep.figures.arrangement import Item, Rivals, Subject, arrange, hue_column, split
from gtdsweep.figures.titles import Columns, Titles, shown_columns
from gtdsweep.sweep.model import FIRST_HOLDOUT_SEED
from gtdsweep.sweep.pools import Pool, pools_of

MAX_PANELS = 24


@dataclass
class View:
    results: StoredSweep
    metric: Metric
    by: str
    where: Mapping[str, Any] = field(default_factory=dict)
    x: str | None = None
    y: str | None = None
    across: Across = None  # the pooled columns, which default to the sweep's
    hue: str | None = None  # the column that has a line for each value, in place of the learner
    baseline: str | None = None
    keep_first: bool = False  # past the limit, draw the first panels in place of refusing
    left_out: int = 0

    def __post_init__(self) -> None:
        self.hue = hue_column(self.hue, self.results.frames.columns)
        self.titles = Titles(self.results.sweep, self.results.frames.problem_columns)
        self.labels = list(dict.fromkeys(group.label for group in self.results.sweep.groups))

    @property
    def score(self) -> Score:
        return Score(self.metric, self.by)

    @property
    def score_name(self) -> str:
        return self.score.title + self.unit

    @property
    def metric_name(self) -> str:
        title = self.metric.title
        return title[0].upper() + title[1:] + self.unit

    @property
    def unit(self) -> str:
        return ", relative to that of θ₀" if self.results.sweep.is_scaled and not self.is_count else ""

    @property
    def is_count(self) -> bool:
        return not self.metric.is_error

    @property
    def quantity(self) -> str:
        return self.metric.title if self.is_count else "error"

    @property
    def is_repooled(self) -> bool:
        return self.results.across(self.across) != self.results.sweep.across

    @cached_property
    def all_pools(self) -> list[Pool]:
        return pools_of(self.results.sweep, self.results.across(self.across))

    def filter(self, also: Sequence[str] = ()) -> Filter:
        return Filter(self.where, [*self.results.frames.columns, *also])

    def pools(self, also: Sequence[str] = ()) -> list[Pool]:
        """Return the matching pools, split by the hue."""
        wanted = self.filter(also)
        pools = [narrowed for pool in self.all_pools if (narrowed := wanted.narrow(pool))]
        if not pools:
            wishes = ", ".join(f"{name}={value}" for name, value in self.where.items())
            raise InputError(f"There is nothing to draw: no group has {wishes}.")
        return [part for pool in pools for part in split(pool, self.hue)]

    def subject(self, pool: Pool) -> Subject:
        peers = self._problems if len(pool.problems) == 1 else self._pooled_problems
        values = [pool.parameter(name).shown(axis[0]) for name, axis in pool.axes.items() if name == self.hue]
        return Subject(pool.label, shown_columns(pool), peers, len(pool.problems), *values)

    def panels(self, pools: list[Pool]) -> list[Rivals[Pool]]:
        return self.bounded(self.arranged((self.subject(pool), pool) for pool in pools))

    def arranged(self, items: Iterable[tuple[Subject, Item]]) -> list[Rivals[Item]]:
        """With a hue, its values take the place of the sweep's labels."""
        panels, names = arrange(items, self.hue, self.titles)
        self.labels = names if self.hue else self.labels
        return panels

    def bounded(self, panels: list[Item]) -> list[Item]:
        if len(panels) > MAX_PANELS and not self.keep_first:
            raise InputError(
                f"The figure would have {len(panels):,} panels, and the limit is {MAX_PANELS}. "
                "Narrow it with --where, such as --where env=NAME or --where label=NAME."
            )
        self.left_out = max(len(panels) - MAX_PANELS, 0)
        return panels[:MAX_PANELS]

    def zero_score(self, rivals: Rivals[Pool], seeds: Sequence[int]) -> float | None:
        """Return the score of θ = 0, unless the panel's problems differ in it."""
        return agreed(pool.zero_score(self.metric, seeds) for pool in rivals.lines.values())

    def fate(self, pool: Pool) -> str:
        """Say why a pool has no winner."""
        return "diverged" if self.results.pooled_cells(pool, []).done.any() else "not run"

    @cached_property
    def _problems(self) -> list[Columns]:
        return [group.problem.columns for group in self.results.sweep.groups]

    @cached_property
    def _pooled_problems(self) -> list[Columns]:
        return [pool.problem_columns for pool in self.all_pools]


def agreed(scores: Iterable[float]) -> float | None:
    """Return their one value, if they have one. Other features may round it differently."""
    first, *others = scores
    return first if all(math.isclose(other, first) for other in others) else None


def averaging(seeds: Sequence[int]) -> str:
    kind = "held-out" if min(seeds) >= FIRST_HOLDOUT_SEED else "tuning"
    return (
        f"the mean and 95% interval over {len(seeds)} {kind} seeds" if len(seeds) > 1 else f"one {kind} seed"
    )


def whose_winners(pools: list[Pool]) -> str:
    is_part = any(len(pool.groups) < len(pool.with_every_problem().groups) for pool in pools)
    return " The winners are those of the whole pool." * is_part
