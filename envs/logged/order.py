"""A log's rows in time order, one episode after another."""

import re
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from gtdsweep.core.exceptions import InputError
from gtdsweep.envs.features.columns import Columns, is_text, natural
from gtdsweep.envs.logged import moves
from gtdsweep.envs.logged.roles import Roles, role_of
from gtdsweep.envs.logged.rows import FEW, Rows, following

_VAGUE = ("ep", "env", "worker", "worker_id", "worker_index")  # names that other things have too
_CLOCKS = ("timestamp", "time", "datetime", "date")  # these may repeat and skip, as a count may not
_MOST_JUMPS = 0.2  # of the rows; with more, they are out of order
_MOST_COPIES, _MANY_STATES = 0.25, 50
_ORDERING = (
    "Name the columns that order them, as in `columns: {episode: trial, step: time}`, with dates as in "
    "2024-01-31, or the one that tells parallel environments apart, as in `columns: {stream: robot}`."
)


class _Order(NamedTuple):
    """The masks are those of `Rows`, in the order of `at`."""

    at: np.ndarray
    last: np.ndarray
    parts: np.ndarray
    jumps: np.ndarray
    repeats: np.ndarray
    step: str  # the column that has it, if one was needed


def in_time_order(roles: Roles, rows: Rows) -> Rows:
    """Order the rows by the columns that name episodes, streams and steps, where the rows bear them out."""
    rows = replace(rows, jumps=_jumps(roles, rows, rows.at))
    for role in ("stream", "episode"):
        for name in roles.all(role):
            if name in _ids(roles, role):
                if role in roles.given or _is_id(roles, rows, role, name):
                    roles.use(name, role)
                else:
                    roles.dismiss(role, name)
    order = _best_order(roles, rows)
    if order.step:
        roles.use(order.step, "step")
    rows = rows.taken(order.at)
    rows = replace(rows, parts=order.parts, jumps=order.jumps, repeats=order.repeats)
    last = order.last | rows.last | following(rows.first)
    return replace(rows, last=last, after=rows.after if roles.next else following(rows.before))


def _ids(roles: Roles, role: str) -> list[str]:
    return roles.all(role) if role == "stream" or role in roles.given else roles.all(role)[:1]


def _jumps(roles: Roles, rows: Rows, at: np.ndarray) -> np.ndarray:
    if not roles.next:
        return np.zeros(len(at), bool)
    return np.append(moves.jumps(rows.before, rows.after, at, rows.flagged | rows.last), False)


def _best_order(roles: Roles, rows: Rows, without: str = "") -> _Order:
    """Keep the log's order, unless grouping the rows, or sorting them too, leaves fewer loose ends.

    So names of episodes that are used again, as by each worker, do not join those episodes.
    """
    ids = ([name for name in _ids(roles, role) if name != without] for role in ("episode", "stream"))
    episode, stream = (_ranks(roles.columns, names) for names in ids)
    both, ended = episode + stream * (episode.max() + 1), rows.flagged | rows.last
    is_whole = bool(roles.next) and not (rows.jumps & ~ended & ~_changes(episode)).any()
    is_whole = is_whole and not ("step" in roles.given or _interleave(episode) or _interleave(stream))
    name, step, is_count = ("", None, False) if is_whole else _steps(roles, rows, both)

    def taken(at: np.ndarray) -> _Order:
        parts, jumps = _changes(stream[at]), rows.jumps if at is rows.at else _jumps(roles, rows, at)
        last, repeats = parts | _changes(episode[at]), np.zeros_like(parts)
        if step is not None:
            rises, doubted = following(step[at]) - step[at], (jumps | (not roles.next)) & ~last
            repeats = doubted & (rises == 0)
            last |= doubted & ((rises < 0) | (is_count & _skips(rises, ~last)))
        return _Order(at, last, parts, jumps, repeats, name)

    def loose_ends(order: _Order) -> int:
        return int(((order.last | order.jumps | order.repeats) & ~ended[order.at])[:-1].sum())

    orders = [taken(rows.at)]
    groups = [episode, stream] if len(np.unique(both)) > episode.max() + 1 else [episode]
    if _interleave(both):
        if loose_ends(orders[0]) >= (~ended).sum() / 2:  # then the log's order is no reading at all
            orders.clear()
        orders.append(taken(np.lexsort(groups)))
    if is_sorted := step is not None and loose_ends(orders[-1]) > 0:
        orders.append(taken(np.lexsort([step, *groups])))
    best = min(orders, key=loose_ends)
    # Rows that share a time keep the log's order, which means nothing if the log had to be sorted.
    return best if is_count or (is_sorted and best is orders[-1]) else best._replace(repeats=rows.repeats)


def _is_id(roles: Roles, rows: Rows, role: str, name: str) -> bool:
    """Whether the column is the id that its name suggests. It is not if episodes run on across it."""
    is_vague, ended = name in _VAGUE, rows.flagged | rows.last
    if role == "episode" and not is_vague:
        return True
    try:
        codes = _codes(roles.columns, name)
    except InputError:
        return False
    if not codes.any():
        return not is_vague
    if role == "episode" and _changes_at(codes, ended) and (ended.any() or not _interleave(codes)):
        return True
    changes = (codes != following(codes)) & ~ended & (rows.at < rows.at[-1])
    if roles.next and _run_on(changes, rows.jumps):
        return False
    if not (is_vague and changes.any()):
        return True
    order = _best_order(roles, rows, without=name)
    codes, ended = codes[order.at], ended[order.at]
    changes = _changes(codes) & ~(ended | order.last)
    if roles.next or not changes.any():
        return not _run_on(changes, order.jumps)
    # These come first, since environments that step together may be nearer to each other than a step is.
    grouped = np.argsort(codes, kind="stable")
    if role == "episode" and ended.any() and _changes_at(codes[grouped], ended[grouped]):
        return True
    if codes.max() + 1 > len(codes) / 2:
        return False
    if role == "stream" and _take_turns(codes):
        return True
    if abs(gain := moves.gain(rows.before[order.at], grouped, codes, ended)) > moves.LIKELY:
        return gain > 0
    if role == "stream" and not _interleave(codes):
        return True
    name = roles.columns.spelled(name)
    raise InputError(
        f"The rows do not show whether the column {name} tells {role}s apart, or holds something else. "
        f"If it does, add `columns: {{{role}: {name}}}`, and otherwise `ignore: [{name}]`."
    )


def _changes(codes: np.ndarray) -> np.ndarray:
    return np.append(np.diff(codes) != 0, True)


def _changes_at(codes: np.ndarray, ended: np.ndarray) -> bool:
    """Whether it mostly stays, but changes after each ending, or after a reset's row there."""
    changes = _changes(codes)
    is_closed = (changes | following(changes))[ended]
    return changes[~ended].sum() <= (~ended).sum() / 3 and is_closed.sum() >= moves.NEARLY_ALL * ended.sum()


def _run_on(changes: np.ndarray, jumps: np.ndarray) -> bool:
    """Whether these rows lead to the following ones, about as often as the others do."""
    return bool(changes.any() and jumps[changes].mean() <= min(0.1 + (jumps & ~changes).mean(), 0.3))


def _interleave(groups: np.ndarray) -> bool:
    runs = groups[_changes(groups)]
    return len(np.unique(runs)) < len(runs)


def _take_turns(streams: np.ndarray) -> bool:
    early = streams[: len(streams) // 2]  # some stop before the others
    return (early == np.roll(early, streams.max() + 1)).mean() > 0.7 and _changes(streams).mean() > 0.5


def _ranks(columns: Columns, names: list[str]) -> np.ndarray:
    """Number the combinations of these columns' values, in their order."""
    ranks = np.zeros(columns.count, int)
    for codes in (_codes(columns, name) for name in names):
        ranks = np.unique(ranks * (codes.max() + 1) + codes, return_inverse=True)[1] if ranks.any() else codes
    return ranks


def _codes(columns: Columns, name: str) -> np.ndarray:
    codes, words = columns.encoded(name)
    if blanks := [code for code, word in enumerate(words) if word in ("", "nan")]:
        raise columns.fault(
            name, int((codes == blanks[0]).argmax()), "is blank. Every row must name its episode"
        )
    try:
        order = np.argsort(np.array(words, dtype=float), kind="stable")
    except ValueError:
        order = np.array(sorted(range(len(words)), key=lambda index: natural(words[index])))
    return np.argsort(order)[codes]


def _steps(roles: Roles, rows: Rows, groups: np.ndarray) -> tuple[str, np.ndarray | None, bool]:
    """Return the column of steps or times, its values, and whether they count. A usual name may mislead."""
    for name in roles.all("step"):
        try:
            steps, is_date = _times(roles.columns, name)
        except InputError:
            if "step" in roles.given:
                raise
            continue
        is_count = not (is_date or name in _CLOCKS or (steps % 1).any())
        is_duration = not (is_date or is_count or _interleave(groups)) and (np.diff(steps) < 0).mean() > 0.3
        if is_duration:  # unless sorting by it keeps neighbours near
            is_duration = (
                moves.gain(rows.before, np.lexsort([steps, groups]), groups, rows.flagged) < -moves.SURE
            )
        if "step" in roles.given or (np.ptp(steps) and not is_duration):
            return name, steps, is_count
    return "", None, False


def _times(columns: Columns, name: str) -> tuple[np.ndarray, bool]:
    if is_date := pa.types.is_temporal((column := columns[name]).type):
        whole = pa.int32() if column.type.bit_width == 32 else pa.int64()
        times = column.cast(whole).to_numpy().astype(float)
    elif is_date := is_text(column) and bool(re.match(r"\s*\d{4}[-/]\d", str(column[0]))):
        dates = pd.to_datetime(columns.text(name).to_pandas(), format="ISO8601", utc=True, errors="coerce")
        times = (dates - dates.min()).dt.total_seconds().to_numpy()
    else:
        times = columns.numbers(name)
    columns.check(name, times, wanted="a number, or a date as in 2024-01-31 or 2024-01-31T09:30")
    return times, is_date


def _skips(rises: np.ndarray, within: np.ndarray) -> np.ndarray:
    """A count that mostly rises by its least amount has lost rows wherever it rises by more."""
    usual = rises[within & (rises > 0)]
    is_regular = len(usual) and (usual == usual.min()).mean() > 0.5
    return rises > (usual.min() if is_regular else np.inf)


def are_samples(roles: Roles, rows: Rows) -> bool:
    """Whether each step was drawn on its own, so that the rows have no order that could be restored."""
    if rows.lost.sum() <= FEW or roles.among(("episode", "stream")):
        return False
    return not (_may_hold_ids(roles) or moves.form_paths(rows.before, rows.after, ~rows.flagged))


def check_copies(rows: Rows) -> None:
    """Refuse samples that repeat one another, although an observation seldom has two different steps."""
    count, seen = len(rows.at), len(np.unique(moves.keys(rows.before)))
    steps = len(np.unique(moves.keys(np.column_stack([rows.before, rows.rewards, rows.after]))))
    if count - steps > _MOST_COPIES * count and seen > max(_MANY_STATES, moves.NEARLY_ALL * steps):
        raise InputError(
            f"{count - steps:,} of its {count:,} rows are copies of others, as when a replay buffer is drawn "
            "from many times. Learners would be scored on rows that they have seen, so log each step once. "
            "If each row is a real step of its own, add `ends: truncated`."
        )


def _may_hold_ids(roles: Roles) -> bool:
    """Whether an unread column could sort the rows into episodes."""
    for name in set(roles.columns.names) - {"", *roles.uses, *roles.ignored}:
        with suppress(InputError):
            if not role_of(name) and _interleave(roles.columns.encoded(name)[0]):
                return True
    return False


def check_order(roles: Roles, rows: Rows, ends: str | None) -> bool:
    """Refuse rows that are shuffled or mixed. Return whether any column confirms their order."""
    step, running = roles.used_as("step"), ~(rows.flagged | rows.last)
    if (repeats := rows.repeats & ~rows.flagged).any():
        fault = (
            "repeats an earlier row's step in the same episode. Remove any row that is there twice. "
            f"{_ORDERING} If it is not the step, add `ignore: [{step}]`"
        )
        raise roles.columns.fault(step, int(following(rows.at)[repeats][0]), fault)
    if ends != "truncated" and rows.lost.sum() > max(FEW, (0.5 if ends else _MOST_JUMPS) * running.sum()):
        raise InputError(
            f"{rows.describe_lost()} So its rows are not in time order. {_ORDERING} To learn from each "
            "row on its own, with no traces, add `ends: truncated`."
        )
    if roles.next:
        return True
    is_known = bool(step and (roles.among(("episode", "stream")) or "step" in roles.given))
    # A shuffle would have scattered the episodes, and moved their endings.
    is_known |= "episode" in roles and bool(rows.flagged.any() or (np.diff(rows.at) > 0).all())
    if sign := _sign_of_disorder(roles, rows, is_known):
        raise InputError(
            f"Its rows do not seem to be in time order, since {sign}. {_ORDERING} Or add next_ columns. If "
            "they are in order, number them in a column, and name that as the step."
        )
    for role in roles.among(("done",) if is_known else ("done", "terminated")):
        marked, name = getattr(rows, role) & ~rows.last & (role not in roles.given), roles.name(role)
        leads = marked[0] and not rows.flagged[-1] and not (marked & following(marked)).any()
        if (leads or rows.restarts(following(marked))) and not rows.restarts(marked):
            raise InputError(
                f"The column {name} seems to mark the first row of each episode, and not the last. If so, "
                f"use `columns: {{is_first: {name}}}`, or if the newest row is first, put the rows in time "
                f"order. Otherwise use `columns: {{terminated: {name}}}`."
            )
    return is_known


def _sign_of_disorder(roles: Roles, rows: Rows, is_known: bool) -> str:
    flagged, last = rows.flagged, rows.last
    if "episode" in roles:
        early, longer = (flagged & ~last).sum(), (last & ~np.roll(last, 1)).sum()
        if early > max(FEW, longer / 4) and flagged.sum() <= last.sum():
            return "episodes go on after their endings"
    elif roles.used_as("step") and (last & ~flagged).mean() > 0.4:
        return "their steps seldom follow on"
    if is_known:
        return ""
    if flagged.sum() > 2 and (moves.are_sorted(rows.before).any() or moves.are_sorted(rows.rewards)):
        return "they are sorted by the reward or an observation"
    streams = _ranks(roles.columns, roles.all("stream"))
    is_unshuffled = _take_turns(streams) or (roles.used_as("step") and not _may_hold_ids(roles))
    is_unordered = moves.seem_unordered(rows.before, np.flatnonzero(~(flagged | last)), not is_unshuffled)
    return "a row says little about the following one" if is_unordered else ""
