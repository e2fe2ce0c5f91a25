"""What a figure shows, as plain numbers. An infinite error is a diverged run, and NaN one not yet made."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np


@dataclass(frozen=True)
class Series:
    """A learner's means, with the ends of their 95% intervals."""

    label: str
    x: np.ndarray
    mean: np.ndarray
    low: np.ndarray
    high: np.ndarray


@dataclass
class Lines:
    title: str
    series: list[Series] = field(default_factory=list)
    levels: dict[str, float] = field(default_factory=dict)  # learners that lack the x axis's parameter
    zero_score: float | Series | None = None
    notes: dict[str, str] = field(default_factory=dict)  # what became of a learner, such as "diverged"
    real_features: int | None = None  # in a weights panel, noise features come after this many


@dataclass(frozen=True)
class Heatmap:
    title: str
    xlabel: str
    ylabel: str
    x: tuple[float, ...]
    y: tuple[float, ...]
    scores: np.ndarray  # a row for each y
    limits: tuple[float, float] | None  # of the colour scale, which a problem's panels share


@dataclass(frozen=True)
class Chart:
    kind: Literal["curves", "sensitivity", "heatmap", "noise", "weights"]
    panels: Sequence[Lines | Heatmap]
    xlabel: str
    quantity: str
    caption: str
    labels: list[str]  # the whole sweep's, so that a filter changes no learner's look
