"""A log's rows in time order, one episode after another."""

import re
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pyarrow as pa

from gtdsweep.core.exceptions import InputError
from gtdsweep.envs.features.columns import is_text, natural
from gtdsweep.envs.logged import moves
from gtdsweep.envs.logged.roles import Roles

_VAGUE = ("ep", "env", "worker", "worker_id", "worker_index")  # names that other things have too
_CLOCKS = ("timestamp", "time", "datetime", "date")  # these may repeat and skip, as a count may not


@dataclass(frozen=True)
class Order:
    """Each mask says of a row in `rows` why the following one may not continue it."""

    rows: np.ndarray
    parts: np.ndarray  # the stream changes, or the log ends
    last: np.ndarray  # or the episode changes, or the step goes back or skips
    jumps: np.ndarray  # its next observation is not the following row's
    repeats: np.ndarray  # the step stays the same
    step: str  # the column that has it, if one was needed


def find_order(roles: Roles, before: np.ndarray, after: np.ndarray | None, ended: np.ndarray) -> Order:
    """Order the rows by the columns that name episodes and streams, once the rows bear those names out."""
    rows = _Unordered(roles, before, after, ended)
    for role in ("stream", "episode"):
        for name in [] if role in roles.given else roles.all(role):
            if name in _ids(roles, role) and not rows.bear_out(role, name):
                roles.dismiss(role, name)
    for role in ("episode", "stream"):
        for name in _ids(roles, role):
            roles.use(name, role)
    if (order := rows.ordered()).step:
        roles.use(order.step, "step")
    return order


def _ids(roles: Roles, role: str) -> list[str]:
    return roles.all(role) if role == "stream" or role in roles.given else roles.all(role)[:1]


class _Unordered:
    def __init__(self, roles: Roles, before: np.ndarray, after: np.ndarray | None, ended: np.ndarray) -> None:
        self.roles, self.before, self.after, self.ended = roles, before, after, ended
        self.jumps = self._jumps_in(np.arange(len(before)))

    def ordered(self, without: str = "") -> Order:
        """Keep the log's order, unless grouping the rows, or sorting them too, leaves fewer loose ends.

        So names of episodes that are used again, as by each worker, do not join those episodes.
        """
        roles, ended, has_next = self.roles, self.ended, self.after is not None
        episode, stream = (
            _ranks(roles, [name for name in _ids(roles, role) if name != without])
            for role in ("episode", "stream")
        )
        both = episode + stream * (episode.max() + 1)
        is_whole = has_next and not (self.jumps & ~ended[:-1] & (np.diff(episode) == 0)).any()
        is_whole = is_whole and not ("step" in roles.given or _interleave(episode) or _interleave(stream))
        name, step, is_count = ("", None, False) if is_whole else _steps(roles, self.before, both)

        def taken(rows: np.ndarray, jumps: np.ndarray) -> Order:
            parts = np.diff(stream[rows]) != 0
            last, repeats = parts | (np.diff(episode[rows]) != 0), np.zeros_like(parts)
            if step is not None:
                rises = np.diff(step[rows])
                doubted = (jumps if has_next else True) & ~last
                repeats = doubted & (rises == 0)
                last |= doubted & ((rises < 0) | (is_count & _skips(rises, ~last)))
            jumps, repeats = np.append(jumps, False), np.append(repeats, False)
            return Order(rows, np.append(parts, True), np.append(last, True), jumps, repeats, name)

        def loose_ends(order: Order) -> int:
            return int(((order.last | order.jumps | order.repeats) & ~ended[order.rows])[:-1].sum())

        orders = [taken(np.arange(len(ended)), self.jumps)]
        groups = [episode, stream] if len(np.unique(both)) > episode.max() + 1 else [episode]
        if _interleave(both):
            if loose_ends(orders[0]) >= (~ended).sum() / 2:  # then the log's order is no reading at all
                orders.clear()
            orders.append(taken(rows := np.lexsort(groups), self._jumps_in(rows)))
        if is_sorted := step is not None and loose_ends(orders[-1]) > 0:
            orders.append(taken(rows := np.lexsort([step, *groups]), self._jumps_in(rows)))
        best = min(orders, key=loose_ends)
        # Rows that share a time keep the log's order, which means nothing if the log had to be sorted.
        if is_count or (is_sorted and best is orders[-1]):
            return best
        return replace(best, repeats=np.zeros_like(ended))

    def bear_out(self, role: str, name: str) -> bool:
        """Whether the column is the id that its name suggests. It is not if episodes run on across it."""
        is_vague, has_next = name in _VAGUE, self.after is not None
        if role == "episode" and not is_vague:
            return True
        try:
            codes = _codes(self.roles, name)
        except InputError:
            return False
        if not codes.any():
            return not is_vague
        if (
            role == "episode"
            and _changes_at(codes, self.ended)
            and (self.ended.any() or not _interleave(codes))
        ):
            return True
        changes = (np.diff(codes) != 0) & ~self.ended[:-1]
        if has_next and _run_on(changes, self.jumps):
            return False
        if not (is_vague and changes.any()):
            return True
        order = self.ordered(without=name)
        codes, ended = codes[order.rows], self.ended[order.rows]
        changes = (np.diff(codes) != 0) & ~(ended | order.last)[:-1]
        if has_next or not changes.any():
            return not _run_on(changes, order.jumps[:-1])
        grouped = np.argsort(codes, kind="stable")
        if codes.max() > len(codes) / 2:
            return False
        seen = self.before[order.rows]
        if abs(gain := moves.gain(seen, grouped, codes)) > moves.LIKELY:
            return gain > 0
        if role == "episode" and ended.any() and _changes_at(codes[grouped], ended[grouped]):
            return True
        early, count = codes[: len(codes) // 2], codes.max() + 1  # some workers may stop before the others
        in_turns = (early == np.roll(early, count)).mean() > 0.7 and changes.mean() > 0.5
        if role == "stream" and (in_turns or not _interleave(codes)):
            return True
        name = self.roles.columns.spelled(name)
        raise InputError(
            f"The rows do not show whether the column {name} tells {role}s apart, or holds something else. "
            f"If it does, add `columns: {{{role}: {name}}}`, and otherwise `ignore: [{name}]`."
        )

    def _jumps_in(self, rows: np.ndarray) -> np.ndarray:
        if self.after is None:
            return np.zeros(len(rows) - 1, bool)
        return moves.jumps(self.before, self.after, rows, self.ended)


def _changes_at(codes: np.ndarray, ended: np.ndarray) -> bool:
    """Whether it mostly stays, but changes after each ending, or after a reset's row there."""
    changes = np.append(np.diff(codes) != 0, [True, True])
    is_closed = (changes[:-1] | changes[1:])[ended]
    return changes[:-1][~ended].sum() < len(codes) / 3 and is_closed.sum() >= moves.NEARLY_ALL * ended.sum()


def _run_on(changes: np.ndarray, jumps: np.ndarray) -> bool:
    """Whether these rows lead to the following ones, about as often as the others do."""
    usual = jumps[~changes].sum() / len(jumps)
    return bool(changes.any() and jumps[changes].mean() <= min(0.1 + usual, 0.3))


def _interleave(groups: np.ndarray) -> bool:
    firsts = groups[np.append(True, np.diff(groups) != 0)]
    return len(np.unique(firsts)) < len(firsts)


def _ranks(roles: Roles, names: list[str]) -> np.ndarray:
    """Number the combinations of these columns' values, in their order."""
    ranks = np.zeros(roles.columns.count, int)
    for name in names:
        codes = _codes(roles, name)
        ranks = np.unique(ranks * (codes.max() + 1) + codes, return_inverse=True)[1] if ranks.any() else codes
    return ranks


def _codes(roles: Roles, name: str) -> np.ndarray:
    encoded = roles.columns.text(name).combine_chunks().dictionary_encode()
    if encoded.null_count or "nan" in (words := encoded.dictionary.to_pylist()):
        row = encoded.dictionary_decode().fill_null("nan").index("nan").as_py()
        raise roles.columns.fault(name, row, "is blank. Every row must name its episode")
    try:
        order = np.argsort(np.array(words, dtype=float), kind="stable")
    except ValueError:
        order = np.array(sorted(range(len(words)), key=lambda index: natural(words[index])))
    return np.argsort(order)[encoded.indices.to_numpy()]


def _steps(roles: Roles, before: np.ndarray, groups: np.ndarray) -> tuple[str, np.ndarray | None, bool]:
    """Return the column of steps or times, its values, and whether they count. A usual name may mislead."""
    for name in roles.all("step"):
        try:
            steps, is_date = _times(roles, name)
        except InputError:
            if "step" in roles.given:
                raise
            continue
        is_count = not (is_date or name in _CLOCKS or (steps % 1).any())
        is_duration = not (is_date or is_count or _interleave(groups)) and (np.diff(steps) < 0).mean() > 0.3
        is_duration = is_duration and moves.gain(before, np.lexsort([steps, groups]), groups) < -moves.SURE
        if "step" in roles.given or (np.ptp(steps) and not is_duration):
            return name, steps, is_count
    return "", None, False


def _times(roles: Roles, name: str) -> tuple[np.ndarray, bool]:
    columns, wanted = roles.columns, "a number, or a date as in 2024-01-31 or 2024-01-31T09:30"
    if is_date := pa.types.is_temporal((column := columns[name]).type):
        whole = pa.int32() if column.type.bit_width == 32 else pa.int64()
        times = column.cast(whole).to_numpy().astype(float)
    elif is_date := is_text(column) and bool(re.match(r"\s*\d{4}[-/]\d", str(column[0]))):
        dates = pd.to_datetime(columns.text(name).to_pandas(), format="ISO8601", utc=True, errors="coerce")
        times = (dates - dates.min()).dt.total_seconds().to_numpy()
    else:
        times = columns.numbers(name)
    columns.check(name, times, wanted=wanted)
    return times, is_date


def _skips(rises: np.ndarray, within: np.ndarray) -> np.ndarray:
    """A count that mostly rises by its least amount has lost rows wherever it rises by more."""
    usual = rises[within & (rises > 0)]
    is_regular = len(usual) and (usual == usual.min()).mean() > 0.5
    return rises > (usual.min() if is_regular else np.inf)
