"""Where a log's episodes end and how, and so which of its rows are steps."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace

import numpy as np
import pyarrow.compute as pc

from gtdsweep.core.exceptions import InputError
from gtdsweep.envs.logged.moves import (
    NEARLY_ALL,
    SURE,
    Stride,
    are_new,
    are_related,
    are_sorted,
    keys,
    seem_unordered,
    stand_apart,
    thinned,
)
from gtdsweep.envs.logged.order import Order
from gtdsweep.envs.logged.roles import Roles

FLAGS = ("terminated", "is_terminal", "truncated", "done", "is_first", "is_last")
DISCOUNTS = ("discount", "gamma")

_MOST_JUMPS = 0.2  # of the rows; with more, they are out of order
_FEW_JUMPS = 3  # as a wild reading or a lost row makes
_ORDERING = (
    "Name the columns that order them, as in `columns: {episode: trial, step: time}`, with dates as in "
    "2024-01-31, or the one that tells parallel environments apart, as in `columns: {stream: robot}`."
)
_ENDS = "Say how those episodes end, with `ends: terminated` or `ends: truncated`"


@dataclass(frozen=True)
class Rows:
    """Rows in time order. `after` is NaN where the log does not say what followed."""

    at: np.ndarray  # the log's row that has the observation
    paid_at: np.ndarray  # the one that has the reward
    before: np.ndarray
    after: np.ndarray
    rewards: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray
    done: np.ndarray  # one or the other
    zero: np.ndarray  # its discount
    parts: np.ndarray  # these three are as in `Order`
    last: np.ndarray
    jumps: np.ndarray

    @property
    def flagged(self) -> np.ndarray:
        return self.terminated | self.truncated | self.done | self.zero

    @property
    def ends(self) -> np.ndarray:
        return self.flagged | self.last | self.jumps

    @property
    def quiet(self) -> np.ndarray:
        return ~(abs(self.rewards) > 0)

    @property
    def stride(self) -> Stride:
        """Of the steps that neither start nor end an episode."""
        return Stride(self.before, self.after, np.flatnonzero(~(self.ends | np.roll(self.ends, 1))))

    def restarts(self, marked: np.ndarray) -> bool:
        """Whether these rows' moves are resets: they lead to where the log starts, or leap at random."""
        if not 1 < marked.sum() < len(marked) / 2:
            return False
        start, end, is_home = (
            self.before[marked],
            self.after[marked],
            (self.after == self.before[0]).all(axis=1),
        )
        if is_home[marked].mean() > NEARLY_ALL and is_home[~marked].mean() ** len(end) < 1e-6:
            return True
        stride = Stride(self.before, self.after, np.flatnonzero(~(marked | self.ends)))
        return stride.excess(start, end) > SURE and not are_related(start, end)

    def are_cut_at(self, marked: np.ndarray) -> bool:
        """Whether more restarts there than a clock, which may go back to 0 at the end of each day."""
        varies = np.ptp(self.before[marked], axis=0) > 0
        varied = replace(self, before=self.before[:, varies], after=self.after[:, varies])
        return bool(varies.any()) and varied.restarts(marked)

    def without(self, dropped: np.ndarray) -> "Rows":
        """A row that loses its following one is the last of its episode."""
        if not dropped.any():
            return self
        loses = following(dropped)
        cut = replace(self, last=self.last | loses, parts=self.parts | (loses & following(self.parts)))
        return Rows(*(getattr(cut, field.name)[~dropped] for field in fields(self)))


def following(values: np.ndarray) -> np.ndarray:
    return np.roll(values, -1, axis=0)


def read_marks(roles: Roles) -> dict[str, np.ndarray]:
    """Return where each flag is true, or the discount is 0. A blank in a step is refused later."""
    marks = {role: np.zeros(roles.columns.count, bool) for role in (*FLAGS, "zero")}
    for role in filter(roles.__contains__, FLAGS):
        values = roles.numbers(role)
        roles.columns.require(
            roles.name(role),
            np.isin(values, (0, 1)) | np.isnan(values),
            f"it must be true or false. If it is not {role}, add it to `ignore`",
        )
        marks[role] = values == 1
    for role in filter(roles.__contains__, DISCOUNTS):
        marks["zero"] |= roles.numbers(role) == 0
    if "step_type" in roles:
        marks["is_first"] |= _step_types(roles, "step_type") == 0
        marks["is_last"] |= _step_types(roles, "step_type") == 2
    if (
        "next_step_type" in roles
    ):  # TF-Agents, whose row from an episode's end to the next start has discount 1
        marks["zero"] &= _step_types(roles, "next_step_type") == 2
    return marks


def _step_types(roles: Roles, role: str) -> np.ndarray:
    name = roles.use(roles.name(role), role)
    words = pc.replace_substring_regex(pc.utf8_lower(roles.columns.text(name)), r"^steptype\.|\.0$", "")
    codes = (
        pc.index_in(words, pc.cast(["0", "1", "2", "first", "mid", "last"], words.type))
        .fill_null(-1)
        .to_numpy()
    )
    roles.columns.require(name, codes >= 0, "it must be 0, 1, 2, FIRST, MID or LAST, or else be in `ignore`")
    return codes % 3


def in_order(
    order: Order,
    marks: Mapping[str, np.ndarray],
    before: np.ndarray,
    after: np.ndarray | None,
    rewards: np.ndarray,
) -> Rows:
    at, before = order.rows, before[order.rows]
    marks = {name: values[at] for name, values in marks.items()}
    last = order.last | marks["is_last"] | following(marks["is_first"])
    return Rows(
        at, at, before, following(before) if after is None else after[at], rewards[at],
        marks["terminated"] | marks["is_terminal"], marks["truncated"], marks["done"], marks["zero"],
        order.parts, last, order.jumps,
    )  # fmt: skip


def from_time_steps(roles: Roles, rows: Rows) -> Rows | None:
    """Return the steps between rows, if each final observation has a row, as in dm_env and RLDS."""
    blank = np.isnan(rows.rewards)
    last = rows.last | (rows.flagged & blank)
    first, trailing = np.roll(last, 1), rows.flagged & ~last & following(last & rows.quiet)
    arrives = ("step_type" in roles and "next_step_type" not in roles) or (
        blank[first].all() and first.sum() > 1
    )
    is_rlds = "is_last" in roles and not ("terminated" in roles or "done" in roles)
    is_trailed = trailing.sum() > 0.9 * rows.flagged.sum()
    has_trailers = blank[last].mean() > 0.9 or is_trailed
    if not (arrives or is_rlds or has_trailers or "step_type" in roles):
        return None
    if (
        is_rlds
        and not (arrives or rows.quiet[last].all())
        and (rows.terminated.any() or rows.quiet[first].all())
    ):
        raise InputError(
            f"Rows with {roles.name('is_last')} have rewards, but in RLDS such a row only holds the final "
            "observation. If each row is a step, use `columns: "
            "{truncated: is_last, terminated: is_terminal}`. If a reward came with its row's "
            "observation, leave it blank on each episode's first row. Otherwise make those rewards 0."
        )
    if is_trailed:  # the log may stop before an ending's own extra row
        last &= ~rows.terminated | blank | np.roll(rows.flagged, 1)
    shifted = {
        name: (getattr(rows, name) & (not arrives)) | following(getattr(rows, name) & (last | arrives))
        for name in ("terminated", "truncated", "done")
    }
    if arrives:
        shifted |= {
            "paid_at": following(rows.at),
            "rewards": following(rows.rewards),
            "zero": following(rows.zero),
        }
    return replace(rows, **shifted).without(last)


def check_order(roles: Roles, rows: Rows, order: Order, ends: str | None) -> bool:
    """Refuse rows that are shuffled or mixed. Return whether any column confirms their order."""
    if (repeats := order.repeats & ~np.isin(order.rows, rows.at[rows.flagged])).any():
        name = order.step
        raise roles.columns.fault(
            name, int(order.rows[repeats.argmax() + 1]),
            "repeats an earlier row's step in the same episode. Remove any row that is there twice. "
            f"{_ORDERING} If it is not the step, add `ignore: [{name}]`",
        )  # fmt: skip
    running = ~(rows.flagged | rows.last)
    if roles.next:
        lost = rows.jumps & running
        if ends != "truncated" and lost.sum() > max(
            _FEW_JUMPS, (0.5 if ends else _MOST_JUMPS) * running.sum()
        ):
            raise InputError(
                f"{_jumps(rows, lost)} So its rows are not in time order. {_ORDERING} To learn from each "
                "row on its own, with no traces, add `ends: truncated`."
            )
        return True
    early, longer = (rows.flagged & ~rows.last).sum(), (rows.last & ~np.roll(rows.last, 1)).sum()
    is_misplaced = (
        "episode" in roles and early > max(_FEW_JUMPS, longer / 4) and rows.flagged.sum() <= rows.last.sum()
    )
    is_stepped = bool(order.step)
    is_broken = is_stepped and "episode" not in roles and (rows.last & ~rows.flagged).mean() > 0.4
    is_known = is_stepped and ("episode" in roles or "stream" in roles or "step" in roles.given)
    # A shuffle would have scattered the episodes, and moved their endings.
    is_known |= "episode" in roles and bool(rows.flagged.any() or (np.diff(rows.at) > 0).all())
    sign = "episodes go on after their endings" if is_misplaced else ""
    is_doubted = not (sign or is_known) and rows.flagged.sum() > 2
    if is_doubted and (are_sorted(rows.before).any() or are_sorted(rows.rewards)):
        sign = "they are sorted by the reward or an observation"
    if not sign and (is_broken or (not is_known and seem_unordered(rows.before, np.flatnonzero(running)))):
        sign = "a row says little about the following one"
    if sign:
        raise InputError(
            f"Its rows do not seem to be in time order, since {sign}. {_ORDERING} Or add next_ columns. If "
            "they are in order, number them in a column, and name that as the step."
        )
    for role in ("done",) if is_known else ("done", "terminated"):
        marked = getattr(rows, role) & ~rows.last
        leads = marked[0] and not rows.flagged[-1] and not (marked & following(marked)).any()
        if role not in roles or role in roles.given:
            continue
        if (leads or rows.restarts(following(marked))) and not rows.restarts(marked):
            name = roles.name(role)
            raise InputError(
                f"The column {name} seems to mark the first row of each episode, and not the last. If so, "
                f"use `columns: {{is_first: {name}}}`, or if the newest row is first, put the rows in time "
                f"order. Otherwise use `columns: {{terminated: {name}}}`."
            )
    if "episode" not in roles and (limit := _unmarked_limit(rows)):
        raise InputError(
            f"Every {limit:,} rows the observation starts afresh, as at a time limit, yet no episode ends "
            "there. Add a column truncated or episode. If those moves are real steps, add next_ columns."
        )
    return is_known


def _unmarked_limit(rows: Rows) -> int:
    """Return the period of the longest moves, if they are resets."""
    counts, running = np.arange(len(rows.at)), np.flatnonzero(~rows.ends)
    ages = counts - np.maximum.accumulate(np.where(np.roll(rows.ends, 1), counts, 0)) + 1
    sizes = np.nan_to_num(abs(rows.after - rows.before)[running])
    sizes = (sizes / (sizes.sum(axis=0) + 1e-100)).sum(axis=1)
    limit = int(np.gcd.reduce(ages[running[np.argsort(sizes)[-5:]]]))
    return limit if limit > 2 and rows.are_cut_at(~rows.ends & (ages % limit == 0)) else 0


def settle(roles: Roles, rows: Rows, ends: str | None) -> Rows:
    """Return rows in which every ending is either `terminated` or `truncated`."""
    terminated, truncated = rows.terminated, rows.truncated
    is_stated = "terminated" in roles or "is_terminal" in roles
    is_running = ~(terminated | truncated | rows.done | rows.last | rows.jumps)
    for role in DISCOUNTS if is_stated or "done" in roles or "episode" in roles else ():
        if role in roles and role not in roles.given:  # it may be a discount on a price
            rule = (
                f"the episode goes on. If 0 does mark a terminal state, add `columns: {{{role}: "
                f"{roles.name(role)}}}`, and otherwise `ignore: [{roles.name(role)}]`"
            )
            holds = ~is_running | (roles.numbers(role)[rows.paid_at] != 0) | ~rows.zero
            roles.columns.require(roles.name(role), holds, rule, rows.paid_at)
    for is_done, marked in ((False, rows.zero), (True, rows.done)):
        if marked[truncated].all():  # it is set for either ending, so a truncation explains it
            marked = marked & ~truncated
        if is_done and (is_stated or rows.zero.any()):
            truncated = truncated | marked
        elif is_done and "truncated" not in roles:
            timed_out = _timed_out(roles, rows, ends)
            terminated, truncated = terminated | (marked & ~timed_out), truncated | timed_out
        else:
            terminated = terminated | marked
    loose = rows.ends & ~(terminated | truncated)
    if ends == "terminated" and is_stated:
        raise InputError(
            "A column says which episodes terminate, so `ends: terminated` has no effect. Remove it."
        )
    if ends == "terminated" and "done" not in roles:
        terminated = terminated | (loose & (~rows.parts | ("episode" in roles)))
    elif ends is None and not (is_stated or "done" in roles or terminated.any()):
        _check_unmarked(rows, loose, bool(roles.next))
    unset = np.zeros_like(loose)
    return replace(
        rows, terminated=terminated, truncated=(truncated | loose) & ~terminated, done=unset, zero=unset
    )


def _lengths(ends: np.ndarray) -> np.ndarray:
    return np.diff(np.flatnonzero(ends), prepend=-1)


def _timed_out(roles: Roles, rows: Rows, ends: str | None) -> np.ndarray:
    """`done` does not tell a time limit from a terminal state, but a limit shows in the episodes' lengths."""
    lengths = np.zeros(len(rows.at), int)
    lengths[rows.ends] = _lengths(rows.ends)
    longest = rows.done & (lengths == lengths.max())
    count, shorter = longest.sum(), lengths[lengths < lengths.max()].max(initial=0)
    is_piled = count > max(2, (rows.ends & (lengths == shorter)).sum()) or count == rows.done.sum() == 2
    is_limit = (is_piled or _end_unlike_the_rest(rows, longest, lengths.max())) and lengths.max() > 1
    if is_limit and ends is None and count > (~rows.done & (lengths == lengths.max())).sum():
        raise InputError(
            f"{count:,} of its {rows.done.sum():,} episodes with {roles.name('done')} end after exactly "
            f"{lengths.max():,} steps, and none is longer. That looks like a time limit. If it is, add "
            "`ends: truncated`, or a column truncated. If those episodes end in terminal states too, add "
            "`ends: terminated`."
        )
    return longest & (ends == "truncated")


def _end_unlike_the_rest(rows: Rows, longest: np.ndarray, length: int) -> bool:
    """Whether the longest episodes lack what the other endings share, or else have a round length."""
    others, running = rows.done & ~longest, ~rows.ends
    is_round, is_terminal = length % (50 if longest.sum() == 1 else 10) == 0, False
    if not (longest.any() and running.any()) or others.sum() < _FEW_JUMPS:
        return is_round
    for values in (rows.rewards[:, None], rows.after, rows.before):
        is_new = are_new(values[rows.done], values[running])
        if is_new[others[rows.done]].all() and not is_new.all():
            return True
        is_terminal |= bool(is_new.all())
    for values in () if is_terminal else (rows.rewards[:, None], rows.before):
        usual, counts = np.unique(keys(values[others]), return_counts=True)
        is_shared = counts.min() > 1 and np.isin(keys(values[running]), usual).mean() ** others.sum() < 0.01
        if is_shared and not np.isin(keys(values[longest]), usual).all():
            return True
    return is_round and not is_terminal


def _check_unmarked(rows: Rows, loose: np.ndarray, has_next: bool) -> None:
    """With no column for terminal states, a cut is a truncation only if nothing suggests otherwise."""
    advice = f"{_ENDS}, or name the column that says so, as in `columns: {{terminated: over}}`."
    if (lost := loose & ~rows.last).sum() > _FEW_JUMPS:
        raise InputError(f"{_jumps(rows, lost)} {advice}")
    ends, lengths, others = np.flatnonzero(rows.ends), _lengths(rows.ends), np.flatnonzero(~rows.ends)
    is_cut = loose[ends] & (rows.jumps[ends] | (not has_next))
    cuts, early = ends[is_cut], ends[is_cut & (lengths < lengths.max())]
    if len(cuts) <= _FEW_JUMPS or not len(others):
        return
    is_particular = _are_new(rows.rewards[:, None], cuts, others)
    if len(early) > _FEW_JUMPS and has_next:
        is_particular |= _are_new(np.hstack([rows.before, rows.after]), early, others)
    elif len(early) > _FEW_JUMPS:  # the final observations are missing, so there are only hints
        some, rest = (np.nan_to_num(rows.before[thinned(each)]) for each in (early, others))
        middle = np.median(rest, axis=0)
        is_particular |= stand_apart(some, rest) or stand_apart(abs(some - middle), abs(rest - middle))
    if is_particular:
        raise InputError(
            "Its episodes end at particular observations or rewards, yet no column says whether they "
            f"terminate. {advice}"
        )


def _are_new(values: np.ndarray, some: np.ndarray, others: np.ndarray) -> bool:
    """Whether many of these rows lie outside the others' range, or recur only among themselves."""
    return bool(are_new(values[some], values[others]).sum() > max(_FEW_JUMPS, len(some) / 4))


def _jumps(rows: Rows, lost: np.ndarray) -> str:
    return (
        f"In {lost.sum():,} rows, first in row {rows.at[lost].min() + 1}, the next observation is not the "
        "one that the following row starts from, yet no episode ends there."
    )
