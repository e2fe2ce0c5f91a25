"""A winner's rerun is its run alone. For a user's rule, it must score what it did among the others."""

import numpy as np

from gtdsweep.store.record import Record
from gtdsweep.sweep.model import Group, Sweep

_TOLERANCE = 1e-6  # the two runs may have had different engines or processors, which round differently


def disagreement(record: Record, sweep: Sweep, winner: Group) -> str | None:
    """Return what is wrong, if anything."""
    if winner.learner.built_in:
        return None
    column = sweep.select.column
    tuned, alone = (
        record.read(shelf, winner, sweep.seeds, [column], [column])[column][0]
        for shelf in ("cells", "curves")
    )
    start = np.nan_to_num(winner.problem.start_scores[sweep.select.metric.name], posinf=0, neginf=0)
    floor = _TOLERANCE**2 * max(abs(start), 1)
    if np.isnan(alone).any() or np.allclose(tuned, alone, rtol=_TOLERANCE, atol=floor):
        return None
    return (
        f"Its winner scored {tuned.mean():.8g} among other configurations, but {alone.mean():.8g} alone, so "
        "its scores cannot be trusted. A rule must depend only on its step `s`: look for state outside it, "
        "random numbers, or a sum or norm that runs across cells."
    )
