"""How a published claim is judged, and the statistics that its tests use."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import stats

from gtdsweep.results import Results

Study = dict[str, Results]

RULE = """\
Each claim has one or more tests, and each test has cases. A claim **holds** if at least three quarters of
the cases support it in every test, and is **not reproduced** if under a quarter do in every test. Otherwise
it holds **partly**. Unless a test says otherwise, it uses held-out seeds, and an error is lower or higher
only if a paired test says so at the 5% level. Where a test rests on `compare` or a leaderboard, it is
[corrected](statistics.md#many-comparisons) for the number of comparisons in that table."""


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
