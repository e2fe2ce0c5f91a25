"""A log's rows as arrays, with all that its columns say about where episodes end."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow.compute as pc

from gtdsweep.core.exceptions import InputError
from gtdsweep.envs.logged import moves
from gtdsweep.envs.logged.observations import Observations
from gtdsweep.envs.logged.roles import Roles

FLAGS = ("terminated", "is_terminal", "truncated", "done", "is_first", "is_last")
DISCOUNTS = ("discount", "gamma")
FEW = 3  # rows, such as wild readings or lost steps account for


@dataclass(frozen=True)
class Rows:
    """Each array has a value for each row. `after` is NaN where the log does not say what followed."""

    at: np.ndarray  # the log's row that has the observation
    paid_at: np.ndarray  # the one that has the reward
    before: np.ndarray
    after: np.ndarray
    rewards: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray
    done: np.ndarray  # one or the other
    zero: np.ndarray  # its discount
    first: np.ndarray  # a flag says that it starts an episode
    last: np.ndarray  # the following row is of another episode, or the step goes back or skips
    parts: np.ndarray  # the following row is of another stream, or there is none
    jumps: np.ndarray  # its next observation is not the following row's
    repeats: np.ndarray  # the following row has the same step

    @property
    def flagged(self) -> np.ndarray:
        return self.terminated | self.truncated | self.done | self.zero

    @property
    def ends(self) -> np.ndarray:
        return self.flagged | self.last | self.jumps

    @property
    def lost(self) -> np.ndarray:
        """Whether it jumps, although no column ends its episode."""
        return self.jumps & ~(self.flagged | self.last)

    @property
    def quiet(self) -> np.ndarray:
        return ~(abs(self.rewards) > 0)

    @property
    def ages(self) -> np.ndarray:
        """Each row's place in its episode, from 1."""
        counts = np.arange(len(self.at))
        return counts - np.maximum.accumulate(np.where(np.roll(self.ends, 1), counts, 0)) + 1

    def restarts(self, marked: np.ndarray) -> bool:
        """Whether these rows' moves are resets: they lead to where the log starts, or leap at random."""
        if not 1 < marked.sum() < len(marked) / 2:
            return False
        start, end = self.before[marked], self.after[marked]
        leap = moves.leap(start, end, self.before, self.after, ~(marked | self.ends))
        return self.go_home(marked, 1e-6) or (leap > moves.SURE and not moves.are_related(start, end))

    def go_home(self, marked: np.ndarray, chance: float) -> bool:
        """Whether these rows lead to the log's first observation, as others would with under this chance."""
        is_home = (self.after == self.before[0]).all(axis=1)
        return moves.nearly_all(is_home[marked]) and is_home[~marked].mean() ** marked.sum() < chance

    def are_cut_at(self, marked: np.ndarray) -> bool:
        """Whether more restarts there than a clock, which may go back to 0 at the end of each day."""
        varies = np.ptp(self.before[marked], axis=0) > 0
        varied = replace(self, before=self.before[:, varies], after=self.after[:, varies])
        return bool(varies.any()) and varied.restarts(marked)

    def taken(self, which: np.ndarray) -> "Rows":
        return Rows(**{name: values[which] for name, values in vars(self).items()})

    def without(self, dropped: np.ndarray) -> "Rows":
        """A row that loses its following one is the last of its episode."""
        if dropped.all():
            raise InputError(
                "No row is followed by another of its episode, so it has no steps. Add next_ columns."
            )
        if not dropped.any():
            return self
        loses = following(dropped)
        cut = replace(self, last=self.last | loses, parts=self.parts | (loses & following(self.parts)))
        return cut.taken(~dropped)

    def describe_lost(self) -> str:
        return (
            f"In {self.lost.sum():,} rows, first in row {self.at[self.lost].min() + 1}, the next observation "
            "is not the one that the following row starts from, yet no episode ends there."
        )


def following(values: np.ndarray) -> np.ndarray:
    return np.roll(values, -1, axis=0)


def read_rows(roles: Roles, seen: Observations) -> Rows:
    """Return them as the log has them, with none joined yet. A blank flag in a step is refused later."""
    before = seen.read(roles.observations, "observation")
    after = seen.read(roles.next, "next observation") if roles.next else before[:, :0]
    at, unset = np.arange(len(before)), np.zeros(len(before), bool)
    flags, zero = dict.fromkeys(FLAGS, unset), unset
    for role in roles.among(FLAGS):
        values, rule = (
            roles.numbers(role),
            f"it must be true or false. If it is not {role}, add it to `ignore`",
        )
        roles.require(role, np.isin(values, (0, 1)) | np.isnan(values), rule)
        flags[role] = values == 1
    for role in roles.among(DISCOUNTS):
        zero = zero | (roles.numbers(role) == 0)
    terminated, is_terminal, truncated, done, first, last = flags.values()
    if "step_type" in roles:
        types = _step_types(roles, "step_type")
        first, last = first | (types == 0), last | (types == 2)
    if "next_step_type" in roles:  # TF-Agents, whose row from an episode's end to a start has discount 1
        zero = zero & (_step_types(roles, "next_step_type") == 2)
    endings = terminated | is_terminal, truncated, done, zero
    return Rows(at, at, before, after, roles.numbers("reward"), *endings, first, last, unset, unset, unset)


def _step_types(roles: Roles, role: str) -> np.ndarray:
    text = pc.utf8_lower(roles.columns.text(roles.use(roles.name(role), role)))
    words = pc.replace_substring_regex(text, r"^steptype\.|\.0$", "")
    codes = pc.index_in(words, pc.cast(["0", "1", "2", "first", "mid", "last"], words.type)).to_numpy()
    roles.require(role, codes >= 0, "it must be 0, 1, 2, FIRST, MID or LAST, or else be in `ignore`")
    return codes % 3


def from_time_steps(roles: Roles, rows: Rows) -> Rows | None:
    """Return the steps between rows, if each final observation has a row, as in dm_env and RLDS."""
    blank = np.isnan(rows.rewards)
    last = rows.last | (rows.flagged & blank)
    first, trailing = np.roll(last, 1), rows.flagged & ~last & following(last & rows.quiet)
    is_dm_env = "step_type" in roles and "next_step_type" not in roles
    arrives = is_dm_env or (blank[first].all() and first.sum() > 1)
    is_rlds = "is_last" in roles and not roles.among(("terminated", "done"))
    is_trailed = trailing.sum() > moves.NEARLY_ALL * rows.flagged.sum()
    if not (
        arrives or is_rlds or is_trailed or blank[last].mean() > moves.NEARLY_ALL or "step_type" in roles
    ):
        return None
    loses_rewards = is_rlds and not (arrives or rows.quiet[last].all())
    if loses_rewards and (rows.terminated.any() or rows.quiet[first].all()):
        raise InputError(
            f"Rows with {roles.name('is_last')} have rewards, but in RLDS such a row only holds the final "
            "observation. If each row is a step, use `columns: "
            "{truncated: is_last, terminated: is_terminal}`. If a reward came with its row's "
            "observation, leave it blank on each episode's first row. Otherwise make those rewards 0."
        )
    if is_trailed:  # the log may stop before an ending's own extra row
        last &= ~rows.terminated | blank | np.roll(rows.flagged, 1)
    flags = {name: getattr(rows, name) for name in ("terminated", "truncated", "done")}
    if arrives:
        arriving = flags | {"paid_at": rows.at, "rewards": rows.rewards, "zero": rows.zero}
        shifted = {name: following(values) for name, values in arriving.items()}
    else:
        shifted = {name: values | following(values & last) for name, values in flags.items()}
    return replace(rows, **shifted).without(last)
