"""Columns that are not read, but whose names or values say that they may change the answer."""

import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import permutations

import numpy as np
import pyarrow.compute as pc

from gtdsweep.core.exceptions import InputError
from gtdsweep.envs.features.columns import FALSE, TRUE, Columns, canonical
from gtdsweep.envs.logged.endings import Rows, following
from gtdsweep.envs.logged.moves import Stride
from gtdsweep.envs.logged.roles import Roles, is_observation, role_of


def _words(pattern: str) -> re.Pattern[str]:
    return re.compile(rf"(^|_)({pattern})\d*($|_)")


_ENDING = _words(
    r"(not)?dones?|term(in\w*)?|trunc\w*|timeouts?|timed|limit|end(s|ed|ing)?|(game)?over|finish(ed)?|last|final|"
    r"first|resets?|alive|dead|died|masks?|cont(inu\w*)?|nonterminal|absorb\w*|stop(ped)?"
)
_TIME_LIMIT = _words(r"trunc\w*|timeouts?|timed?|limit")
_NOT_ENDING = _words(r"actions?|act|obs|observations?|rewards?")
_PROBABILITY = _words(r"(log)?prob(s|a|abilit\w+)?|logp[is]?|propensit\w+|pscore|likelihood|pi|mu")
_MAYBE_PROBABILITY = _words(r"p|pr|chance|target|behaviou?r|policy")
_WEIGHT = _words(r"weights?|ratios?|rhos?|importance|iw|ips|isr")
_DISCOUNT = _words(r"discount(s|ing)?|gammas?")
_NEXT = _words(r"next|prime|tp|successor")
_HARMLESS = _words(
    r"epsilon|eps|lr|alpha|rate|actions?|a|rewards?|values?|returns?|time|t|id|index|loss|infos?_prob"
)
_SAMPLE = 5000
_FEW_VALUES = 12

_ADVICE = {
    "an ending": "terminated: {0}}}` or `columns: {{truncated: {0}",
    "the episode": "episode: {0}",
    "a probability": "pi: {0}}}` or `columns: {{mu: {0}",
    "a weight": "rho: {0}",
    "a discount": "discount: {0}",
    "the next observation": "next_obs: {0}",
}


def check_unread(roles: Roles, rows: Rows, has_target: bool) -> None:
    columns, found = roles.columns, list(_suspects(roles, rows, has_target))
    if found:
        name, meaning = columns.spelled(found[0][0]), found[0][1]
        everything = ", ".join(dict.fromkeys(columns.spelled(each) for each, _ in found))
        raise InputError(
            f"The column {name} is not read, but it looks like {meaning}, which would change the answer. "
            f"Say what it is, as in `columns: {{{_ADVICE[meaning].format(name)}}}`, or add `ignore: "
            f"[{everything}]`."
        )


def _suspects(roles: Roles, rows: Rows, has_target: bool) -> Iterator[tuple[str, str]]:
    columns, chances = roles.columns, {}
    sample = Columns(columns.table.take(rows.at[:: len(rows.at) // _SAMPLE + 1]))
    # The first column for each of these is read later, if it is needed.
    spared = {
        name for role in ("action", "pi", "mu", "log_pi", "log_mu", "rho") for name in roles.all(role)[:1]
    }
    for name in columns.names:
        is_known = not name or name in roles.uses or name in roles.ignored or name in spared
        if is_known or columns.names.count(name) > 1 or role_of(name) in ("step", "action", "reward"):
            continue
        words = canonical(re.sub(r"(?<=[a-z])(?=[A-Z])", "_", columns.spelled(name)))
        if columns.fault_of(name):
            if (
                _ENDING.search(words)
                or "episode" in words
                or _PROBABILITY.search(words)
                or _WEIGHT.search(words)
            ):
                raise InputError(
                    f"{columns.spelled(name)} {columns.fault_of(name)} Or add `ignore: [{name}]`."
                )
        elif (
            _NEXT.search(words) and not roles.next and not re.search("act|reward|done|term|time|date", words)
        ):
            yield name, "the next observation"
        elif not is_observation(name, columns.names) and not columns.holds_arrays(name):
            values = _numbers(sample, name)
            if meaning := _as_ending(roles, rows, sample, name, words) or _as_factor(
                values, words, has_target
            ):
                yield name, meaning
            elif len(values) and (values % 1).any() and 0 <= values.min() <= values.max() <= 1:
                chances[name] = sample.numbers(name)
    chances = {name: values for name, values in chances.items() if not _HARMLESS.search(name)}
    if not has_target and _hold_probabilities(list(chances.values()), "mu" in roles or "log_mu" in roles):
        yield from ((name, "a probability") for name in chances)


def _hold_probabilities(columns: list[np.ndarray], has_mu: bool) -> bool:
    """Many readings lie from 0 to 1. Probabilities also take few values, or have a ratio that averages 1."""
    counts = [len(np.unique(values)) for values in columns]
    ratios = (one / other.clip(1e-12) for one, other in permutations(columns[:_FEW_VALUES], 2))
    is_paired = any(np.nanstd(each) > 1e-9 and abs(np.nanmean(each) - 1) < 0.25 for each in ratios)
    return is_paired or any(count > 1 and (has_mu or count <= _FEW_VALUES) for count in counts)


def _numbers(sample: Columns, name: str) -> np.ndarray:
    """Return its finite numbers, or none if it mostly holds other things."""
    with suppress(InputError):
        sample.settle_commas([name])
        values = sample.numbers(name)
        if np.isfinite(values).mean() > 0.5:
            return values[np.isfinite(values)]
    return np.zeros(0)


def _as_factor(values: np.ndarray, words: str, has_target: bool) -> str:
    if (
        not len(values) or (values == 1).all() or re.fullmatch("infos?_prob", words)
    ):  # FrozenLake's, of the move
        return ""
    low, high = values.min(), values.max()
    if _DISCOUNT.search(words) and 0 <= low <= high <= 1:
        return "a discount"
    if _PROBABILITY.search(words) or (
        _MAYBE_PROBABILITY.search(words) and 0 <= low <= high <= 1 and (values % 1).any()
    ):
        return "a probability"
    is_ratio_like = (values % 1).any() or (low == 0 and len(np.unique(values)) == 2 and high > 1)
    averages_one = abs(values.mean() - 1) < 4 * values.std() / np.sqrt(len(values))
    is_ratio = is_ratio_like and averages_one and not (has_target or _HARMLESS.search(words))
    return "a weight" if low >= 0 and (_WEIGHT.search(words) or is_ratio) else ""


def _as_ending(roles: Roles, rows: Rows, sample: Columns, name: str, words: str) -> str:
    try:
        if pc.count_distinct(sample.text(name)).as_py() > (_FEW_VALUES if roles.next else sample.count / 2):
            return ""
        encoded = roles.columns.text(name).fill_null("").combine_chunks().dictionary_encode()
    except InputError:
        return ""
    codes, values = encoded.indices.to_numpy()[rows.at], encoded.dictionary.to_pylist()
    marked = codes != np.bincount(codes[~rows.ends], minlength=1).argmax()
    stated = rows.terminated | rows.done | rows.zero
    if not marked.any() or any((marked == each).all() for each in (stated, rows.truncated, rows.flagged)):
        return ""
    is_flag = {each.lower().removesuffix(".0") for each in values} <= {"", "0", "1", *TRUE, *FALSE}
    is_named = is_flag and bool(_ENDING.search(words)) and not _NOT_ENDING.search(words)
    if rows.terminated.any() and rows.ends[marked].all():  # it tells only why episodes ended
        return "an ending" if is_named and _TIME_LIMIT.search(words) and rows.terminated[marked].any() else ""
    if stated.any() and (marked == np.roll(rows.ends, 1)).all():
        return ""
    is_at_ends = len(values) <= _FEW_VALUES and marked.sum() > 1 and rows.ends[marked].mean() > 0.9
    if is_named or (is_at_ends and not stated.any()):
        return "an ending"
    return "" if roles.next else _as_hidden_ending(rows, codes, marked & (len(values) <= _FEW_VALUES))


def _as_hidden_ending(rows: Rows, codes: np.ndarray, marked: np.ndarray) -> str:
    """With no next observations, an unmarked ending shows only as a move that is too long."""
    changes = (codes != following(codes)) & ~rows.ends
    for mask, meaning in ((marked & ~rows.ends, "an ending"), (changes, "the episode")):
        if 1 < mask.sum() < len(mask) / 3:
            stride = Stride(rows.before, rows.after, np.flatnonzero(~(mask | rows.ends)))
            if stride.leaps(rows.before[mask], rows.after[mask]):
                return meaning
    is_rare_flag = codes.max() == 1 and marked.mean() < 0.2 and changes.sum() > 1.5 * marked.sum()
    return "an ending" if is_rare_flag and rows.ends.sum() == 1 else ""
