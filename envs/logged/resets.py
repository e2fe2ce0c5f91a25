"""What a vector environment's automatic resets leave in a log."""

import numpy as np

from gtdsweep.core.exceptions import InputError
from gtdsweep.envs.logged.endings import Rows
from gtdsweep.envs.logged.moves import keys

_NEARLY_ALL = 0.9  # a log may join several runs, each of which starts with a real step
_UNLIKELY = 1e-3


def reset_rows(rows: Rows, has_next: bool, autoreset: str | None) -> np.ndarray:
    """Mark the rows that only lead from an episode's final observation to the next one's first."""
    follows = np.roll(rows.flagged & ~rows.parts, 1) & ~rows.flagged
    follows &= rows.at > rows.at[rows.flagged].min(initial=len(rows.at))
    firsts = np.roll(rows.parts, 1) & ~rows.flagged
    is_idle = (rows.before == rows.after).all(axis=1) & rows.quiet
    all_idle = is_idle[follows | firsts].all()
    if autoreset or not follows.any():
        return (follows | (firsts & all_idle)) & (autoreset == "next-step")
    chained = np.zeros_like(follows)
    if has_next:
        chained[follows] = np.isin(keys(rows.before[follows]), keys(rows.after[rows.flagged]))
    is_quiet, is_chained = (sign[follows].mean() >= _NEARLY_ALL for sign in (rows.quiet, chained))
    found = follows & (rows.quiet | ~is_quiet) & (chained | ~is_chained)
    at, start, stride = np.flatnonzero(found), rows.before[rows.at.argmin()], rows.stride
    starts_before, starts_after = (
        (each[at] == start).all(axis=1).any() for each in (rows.before, rows.after)
    )
    if not (is_quiet or is_chained) or (starts_before and not starts_after):
        return np.zeros_like(follows)
    is_too_quiet = is_quiet and rows.quiet[~follows].mean() ** len(at) < _UNLIKELY
    if stride.leaps(rows.before[at], rows.after[at]):
        # A real episode starts where the log does.
        to_before, to_after = (
            np.median(abs(each[at] - start).sum(axis=1)) for each in (rows.before, rows.after)
        )
        is_sure = to_after < to_before or (is_too_quiet and is_chained)
        if is_sure and not stride.leaps(rows.before[firsts], rows.after[firsts]):
            return found
    elif all_idle:
        if is_idle[~follows].mean() ** len(at) > _UNLIKELY:
            return np.zeros_like(follows)
    else:
        is_odd = is_too_quiet or (is_quiet and len(at) > 10 and starts_after and not starts_before)
        if not is_odd or (has_next and not is_chained) or stride.leaps(rows.before[at - 1], rows.before[at]):
            return np.zeros_like(follows)
    raise InputError(
        f"The row after each ending, first row {rows.at[at].min() + 1}, may only reset the environment, as "
        "in Gymnasium's vector environments. If it does, add `autoreset: next-step`. If it is a real step, "
        "add `autoreset: disabled`."
    )


def overwritten_rows(rows: Rows, autoreset: str | None) -> np.ndarray:
    """Mark the truncated rows whose next observation is really the first of another episode."""
    cut = rows.truncated & ~rows.terminated
    if autoreset or not cut.any():
        return cut & (autoreset == "same-step")
    starts = keys(rows.before[np.roll(rows.ends, 1)])
    ended = rows.flagged & ~rows.parts
    restarts = np.isin(keys(rows.after[ended]), starts)
    if not ended.any() or restarts.mean() < _NEARLY_ALL:
        return np.zeros_like(cut)
    # A stream that is only cut into stretches also goes on from each next observation.
    has_one_start = len(np.unique(starts)) == 1 and ended.sum() > 10
    return cut & (has_one_start or rows.stride.leaps(rows.before[ended], rows.after[ended]))
