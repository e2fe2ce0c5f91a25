"""What resets leave in a log, where a vector environment makes them or no column marks them."""

import numpy as np
from scipy.special import bdtr

from gtdsweep.core.exceptions import InputError
from gtdsweep.envs.logged.moves import LIKELY, SURE, are_among, are_new, are_related, leap, nearly_all
from gtdsweep.envs.logged.rows import Rows

_UNLIKELY = 1e-3


def reset_rows(rows: Rows, has_next: bool, autoreset: str | None) -> np.ndarray:
    """Mark the rows that only lead from an episode's final observation to the next one's first."""
    follows = np.roll(rows.flagged & ~rows.parts, 1)
    is_later = rows.at > rows.at[rows.flagged].min(initial=len(rows.at))
    if (follows & is_later).sum() > follows.sum() / 2:  # the others are parallel environments' first episodes
        follows &= is_later
    found, none = follows & ~rows.flagged, np.zeros_like(follows)
    firsts = np.roll(rows.parts, 1) & ~rows.flagged
    is_idle = (rows.before == rows.after).all(axis=1) & rows.quiet
    if autoreset == "next-step":
        return found | (firsts & is_idle[found | firsts].all())
    if autoreset or not nearly_all(found[follows]):  # a reset never ends an episode
        return none
    at, is_quiet = np.flatnonzero(found), nearly_all(rows.quiet[found])
    start, end = rows.before[at], rows.after[at]
    is_joined = nearly_all(~rows.jumps[at - 1] & ~np.isnan(rows.after[at - 1, 0]))
    is_regrouped = (np.diff(rows.at) < 0).any()  # so the row may follow another environment's ending
    is_chained = has_next and (is_joined or (is_regrouped and are_among(start, rows.after[rows.flagged])))
    is_start = nearly_all((start == rows.before[0]).all(axis=1))

    def is_striking(sign: np.ndarray) -> bool:
        """Whether it holds after the endings far more often than of other rows, or of those a step later."""
        sign = sign & ~rows.flagged
        usual = max(sign[~follows].mean(), sign[np.roll(found, 1)].mean())
        return nearly_all(sign[at]) and bdtr((~sign[follows]).sum(), follows.sum(), 1 - usual) < _UNLIKELY

    if is_quiet and len(at) > 1 and (rows.last[at] & ~rows.last[at - 1]).all():
        return found & rows.quiet  # each is still in the episode that has ended
    if nearly_all(is_idle[at]):
        is_doubtful = is_striking(is_idle)
    elif is_start or not (is_quiet or is_chained):  # real episodes start as the log does
        return none
    else:
        usual = ~(rows.ends | np.roll(rows.ends, 1))
        arrives = leap(rows.before[at - 1], start, rows.before, rows.after, usual)
        leaves = leap(start, end, rows.before, rows.after, usual)
        may_join = is_chained or not has_next
        is_reached = may_join and arrives <= max(SURE, leaves)
        is_free, restarts = is_striking(rows.quiet), rows.go_home(found, _UNLIKELY)
        if (is_free and is_reached and not rows.quiet[firsts].all()) or (
            restarts and (np.ptp(start, axis=0).any() or leaves > max(SURE, arrives))
        ):
            return found & (rows.quiet | (not is_quiet))
        finals = start[~rows.truncated[at - 1]]  # zeros may stand for every terminal state
        is_blanked = not start.any() or (len(finals) > 1 and not finals.any())
        is_blanked = is_blanked and rows.before[~found].any(axis=1).all()  # unless they are a real state
        leaps = is_quiet and leaves > LIKELY and not are_related(start, end)
        is_odd = restarts or leaps or (is_free and (is_reached or rows.before[0].any()))
        # No step leaves a terminal state, so either this row or the ending itself holds the reset.
        is_always = (found & rows.quiet)[follows].mean() > 0.99
        is_either = is_always and has_next and is_joined and len(finals) > 0 and arrives <= LIKELY + leaves
        may_be_final = is_quiet and (is_reached or (may_join and leaves > LIKELY)) and len(at) > 2
        is_final = may_be_final and bool(are_new(start, rows.before[~found]).all())
        is_doubtful = is_either or is_final or bool(is_odd and (is_reached or is_blanked))
    if is_doubtful:
        raise InputError(
            f"The row after each ending, first row {rows.at[at].min() + 1}, may only reset the environment, "
            "as in Gymnasium's vector environments. If it does, add `autoreset: next-step`. If it is a real "
            "step, add `autoreset: disabled`."
        )
    return none


def overwritten_rows(rows: Rows, autoreset: str | None) -> np.ndarray:
    """Mark the endings whose next observation is really the first of another episode."""
    cut, ended = rows.flagged & ~rows.terminated, rows.flagged & ~rows.parts
    if autoreset or not (cut & ended).any():
        return cut & (autoreset == "same-step")
    starts = rows.before[np.roll(rows.ends, 1)]
    is_start = all(are_among(rows.after[each], starts) for each in (ended, cut & ended))
    # A stream that is only cut into stretches also goes on from each next observation.
    return cut & (is_start and rows.are_cut_at(ended))


def check_unmarked_resets(rows: Rows) -> None:
    """Refuse a log whose longest moves are resets that come at a fixed period."""
    ages, running = rows.ages, ~rows.ends
    sizes = np.nan_to_num(abs(rows.after - rows.before)[running])
    sizes = (sizes / (sizes.sum(axis=0) + 1e-100)).sum(axis=1)
    limit = int(np.gcd.reduce(ages[running][np.argsort(sizes)[-5:]]))
    if limit > 2 and rows.are_cut_at(running & (ages % limit == 0)):
        raise InputError(
            f"Every {limit:,} rows the observation starts afresh, as at a time limit, yet no episode ends "
            "there. Add a column truncated or episode. If those moves are real steps, add next_ columns."
        )
