"""A log's rows in time order, one episode after another."""

import re
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pyarrow as pa

from gtdsweep.core.exceptions import InputError
from gtdsweep.envs.features.columns import is_text, natural
from gtdsweep.envs.logged import moves
from gtdsweep.envs.logged.roles import Roles

_CLOCKS = ("timestamp", "time", "datetime", "date")  # these may repeat and skip, as a count may not


@dataclass(frozen=True)
class Order:
    """Each mask says of a row in `rows` why the following one may not continue it."""

    rows: np.ndarray
    parts: np.ndarray  # the stream changes, or the log ends
    last: np.ndarray  # or the episode changes, or the step goes back or skips
    jumps: np.ndarray  # its next observation is not the following row's
    repeats: np.ndarray  # the step stays the same


def find_order(roles: Roles, before: np.ndarray, after: np.ndarray | None, ended: np.ndarray) -> Order:
    """Keep the log's order, unless grouping the rows, or sorting them too, leaves fewer loose ends.

    So names of episodes that are used again, as by each worker, do not join those episodes.
    """
    everything = np.arange(len(before))

    def jumps_in(rows: np.ndarray) -> np.ndarray:
        return np.zeros(len(rows) - 1, bool) if after is None else moves.jumps(before, after, rows, ended)

    jumps = jumps_in(everything)
    episode = _ranks(roles, "episode", roles.given.get("episode") or roles.all("episode")[:1])
    streams = roles.all("stream")
    if "stream" not in roles.given:
        streams = [
            name
            for name in streams
            if _is_stream(roles, name, before, episode, None if after is None else jumps, ended)
        ]
    stream = _ranks(roles, "stream", streams)
    is_whole = after is not None and not (jumps & ~ended[:-1] & (np.diff(episode) == 0)).any()
    is_whole = is_whole and not _interleave(episode) and not _interleave(stream)
    step, is_count = (
        (None, False)
        if is_whole and "step" not in roles.given
        else _steps(roles, before, episode + stream * (episode.max() + 1))
    )

    def ordered(rows: np.ndarray, jumps: np.ndarray) -> Order:
        parts = np.diff(stream[rows]) != 0
        last, repeats = parts | (np.diff(episode[rows]) != 0), np.zeros_like(parts)
        if step is not None:
            rises = np.diff(step[rows])
            doubted = (jumps if after is not None else True) & ~last
            repeats = doubted & (rises == 0)
            last |= doubted & ((rises < 0) | (is_count & _skips(rises, ~last)))
        return Order(
            rows, np.append(parts, True), np.append(last, True), *np.pad([jumps, repeats], [(0, 0), (0, 1)])
        )

    def loose_ends(order: Order) -> int:
        return int(((order.last | order.jumps | order.repeats) & ~ended[order.rows])[:-1].sum())

    orders = [ordered(everything, jumps)]
    is_shared = len(np.unique(episode + stream * (episode.max() + 1))) > episode.max() + 1
    groups = [episode, stream] if is_shared else [episode]
    if _interleave(stream * (episode.max() + 1) + episode):
        rows = np.lexsort(groups)
        # With most rows cut off from the next, the log's order is no reading at all.
        orders = [
            *(each for each in orders if loose_ends(each) < (~ended).sum() / 2),
            ordered(rows, jumps_in(rows)),
        ]
    is_sorted = False
    if step is not None and loose_ends(orders[-1]):
        rows, is_sorted = np.lexsort([step, *groups]), True
        orders.append(ordered(rows, jumps_in(rows)))
    best = min(orders, key=loose_ends)
    # Rows that share a time keep the log's order, which means nothing if the log had to be sorted.
    return (
        best
        if is_count or (is_sorted and best is orders[-1])
        else replace(best, repeats=np.zeros_like(ended))
    )


def _interleave(groups: np.ndarray) -> bool:
    firsts = groups[np.append(True, np.diff(groups) != 0)]
    return len(np.unique(firsts)) < len(firsts)


def _is_stream(
    roles: Roles,
    name: str,
    before: np.ndarray,
    episode: np.ndarray,
    jumps: np.ndarray | None,
    ended: np.ndarray,
) -> bool:
    """A column such as `worker` is only a note if episodes run on where it changes."""
    with suppress(InputError):
        codes = _codes(roles, name)
        changes = (np.diff(codes) != 0) & ~ended[:-1]
        if not codes.any() or changes.sum() < 10:
            return bool(codes.any())
        if jumps is not None:
            return bool(jumps[changes].mean() > 0.1)
        is_plain = name != "worker" or (codes == np.roll(codes, codes.max() + 1)).mean() > 0.75  # in turns
        return bool(
            is_plain or (_interleave(episode) if episode.any() else not moves.scatters(before, codes, codes))
        )
    return False


def _ranks(roles: Roles, role: str, names: list[str]) -> np.ndarray:
    """Number the combinations of these columns' values, in their order."""
    ranks = np.zeros(roles.columns.count, int)
    for name in names:
        codes = _codes(roles, roles.use(name, role))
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


def _steps(roles: Roles, before: np.ndarray, groups: np.ndarray) -> tuple[np.ndarray | None, bool]:
    """Return each row's step or time, and whether it is a count. A usual name may hold something else."""
    for name in roles.all("step"):
        try:
            steps, is_date = _times(roles, name)
        except InputError:
            if "step" in roles.given:
                raise
            continue
        is_count = not (is_date or name in _CLOCKS or (steps % 1).any())
        is_duration = not (is_date or is_count or _interleave(groups)) and (np.diff(steps) < 0).mean() > 0.3
        if "step" in roles.given or (
            np.ptp(steps) and not (is_duration and moves.scatters(before, steps, groups))
        ):
            roles.use(name, "step")
            return steps, is_count
    return None, False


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
