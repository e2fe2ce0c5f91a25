"""What a vector environment's automatic resets leave in a log."""

import numpy as np

from gtdsweep.core.exceptions import InputError
from gtdsweep.envs.logged.endings import Rows, following
from gtdsweep.envs.logged.moves import keys

_NEARLY_ALL = 0.9  # a log may join several runs, each of which starts with a real step
_UNLIKELY = 1e-3


def reset_rows(rows: Rows, has_next: bool, autoreset: str | None) -> np.ndarray:
    """Mark the rows that only lead from an episode's final observation to the next one's first."""
    follows = np.roll(rows.flagged & ~rows.parts, 1) & ~rows.flagged
    is_later = rows.at > rows.at[rows.flagged].min(initial=len(rows.at))
    if (follows & is_later).sum() > follows.sum() / 2:  # the others are parallel environments' first episodes
        follows &= is_later
    firsts, none = np.roll(rows.parts, 1) & ~rows.flagged, np.zeros_like(follows)
    is_idle = (rows.before == rows.after).all(axis=1) & rows.quiet
    if autoreset or not follows.any():
        return follows | (firsts & is_idle[follows | firsts].all()) if autoreset == "next-step" else none
    chained = none.copy()
    if has_next:
        chained[follows] = np.isin(keys(rows.before[follows]), keys(rows.after[rows.flagged]))
    is_quiet, is_chained = (sign[follows].mean() >= _NEARLY_ALL for sign in (rows.quiet, chained))
    if not (is_quiet or is_chained):
        return none
    found = follows & (rows.quiet | ~is_quiet) & (chained | ~is_chained)
    at, stride = np.flatnonzero(found), rows.stride
    # A real episode starts where the log does.
    to_before, to_after = (abs(each[at] - rows.before[0]).sum(axis=1) for each in (rows.before, rows.after))
    start_before, start_after = (to_before == 0).mean(), (to_after == 0).mean()
    is_too_quiet = is_quiet and following(rows.quiet)[at].mean() ** len(at) < _UNLIKELY
    if is_idle[follows].all():
        is_doubtful = is_idle[~follows].mean() ** len(at) < _UNLIKELY
    elif start_before > 2 * start_after and (start_before > 0.5 or not start_after):
        is_doubtful = False
    elif stride.restarts(rows.before[at], rows.after[at]):
        is_sure = np.median(to_after) < np.median(to_before) or (is_too_quiet and is_chained)
        if is_sure and not stride.leaps(rows.before[firsts], rows.after[firsts]):
            return found
        is_doubtful = True
    else:
        is_odd = is_too_quiet or (is_quiet and start_after * len(at) > 5 and not start_before)
        is_reached = (is_chained or not has_next) and not stride.restarts(
            rows.before[at - 1], rows.before[at]
        )
        is_terminal = is_chained and not start_before and 10 * len(np.unique(keys(rows.before[at]))) < len(at)
        is_doubtful = (is_odd and is_reached) or (is_quiet and is_terminal)
    if is_doubtful:
        raise InputError(
            f"The row after each ending, first row {rows.at[at].min() + 1}, may only reset the environment, "
            "as in Gymnasium's vector environments. If it does, add `autoreset: next-step`. If it is a real "
            "step, add `autoreset: disabled`."
        )
    return none


def overwritten_rows(rows: Rows, autoreset: str | None) -> np.ndarray:
    """Mark the truncated rows whose next observation is really the first of another episode."""
    cut, ended = rows.truncated & ~rows.terminated, rows.flagged & ~rows.parts
    if autoreset or not (cut & ended).any():
        return cut & (autoreset == "same-step")
    is_start = np.isin(keys(rows.after[ended]), keys(rows.before[np.roll(rows.ends, 1)]))
    # A stream that is only cut into stretches also goes on from each next observation.
    return cut & (
        is_start.mean() >= _NEARLY_ALL and rows.stride.restarts(rows.before[ended], rows.after[ended])
    )
