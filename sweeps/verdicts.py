"""How a published claim is judged, and the statistics that its tests use."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import stats

from gtdsweep.results import Results

Study = dict[str, Results]


class Test:
    def __init__(self, words: str, cases: Iterable[bool]) -> None:
        self.words, self.cases = words, [bool(each) for each in cases]

    @property
    def share(self) -> float:
        return sum(self.cases) / max(len(self.cases), 1)


@dataclass(frozen=True)
class Claim:
    words: str
    tests: list[Test]

    @property
    def verdict(self) -> str:
        shares = [test.share for test in self.tests]
        return "holds" if min(shares) >= 0.75 else "not reproduced" if max(shares) < 0.25 else "partly"


def interval(values: pd.Series) -> tuple[float, float]:
    """Return the mean over seeds, and half the width of its 95% interval."""
    if not np.isfinite(values).all():
        return values.mean(), np.nan
    return values.mean(), values.sem() * stats.t.ppf(0.975, len(values) - 1)


def is_lower(one: pd.Series, other: pd.Series) -> bool:
    """Both have an error for each seed, which is infinite if the run diverged."""
    if not (np.isfinite(one).all() and np.isfinite(other).all()):
        return bool(np.isfinite(one).all())
    mean, margin = interval(one - other)
    return bool(mean + margin < 0)
