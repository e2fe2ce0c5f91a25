"""What pairs of observations show: whether they match, are a step apart, or have nothing in common."""

import numpy as np

NEARLY_ALL = 0.9  # a log may join several runs, or have a few wild rows
LIKELY, SURE = 2.5, 4.5  # standard errors: enough to ask, and enough to act

_SAMPLE = 10_000
_FEWEST_PAIRS, _MANY_PAIRS = 15, 100  # to tell a shuffle, and to compare lags
_MOST_STREAMS = 64


def nearly_all(holds: np.ndarray) -> bool:
    return bool(len(holds) and holds.mean() >= NEARLY_ALL)


def keys(observations: np.ndarray) -> np.ndarray:
    """Return a number for each row, which only equal rows share."""
    bits = (observations + 0.0).view(np.uint64)
    found = np.zeros(len(bits), np.uint64)
    for column in bits.T:
        found = (found ^ column) * np.uint64(0x9E3779B97F4A7C15)
        found ^= found >> np.uint64(29)
    return found


def thinned(rows: np.ndarray) -> np.ndarray:
    """At random, since episodes may have a period."""
    return rows if len(rows) <= _SAMPLE else np.random.default_rng(0).choice(rows, _SAMPLE, replace=False)


def are_among(some: np.ndarray, others: np.ndarray) -> bool:
    """Whether nearly each of these observations has an equal of its own among the others."""
    codes = np.unique(np.append(keys(some), keys(others)), return_inverse=True)[1]
    counts = (np.bincount(each, minlength=len(codes)) for each in np.split(codes, [len(some)]))
    return bool(np.minimum(*counts).sum() >= NEARLY_ALL * len(some))


def are_new(some: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Mark those that lie outside the others' range, or are not among them although values recur."""
    is_outside = ~((others.min(axis=0) <= some) & (some <= others.max(axis=0))).all(axis=1)
    found, which, counts = np.unique(keys(some), return_inverse=True, return_counts=True)
    sample = keys(others[thinned(np.arange(len(others)))])
    is_new = ((counts > 1) | (len(np.unique(sample)) < len(sample) / 5)) & ~np.isin(found, sample)
    if is_new.any():  # a search of them all is slow, and seldom needed
        is_new[is_new] = ~np.isin(found[is_new], keys(others))
    return is_outside | is_new[which]


def is_far_from(one: np.ndarray, some: np.ndarray, usual: np.ndarray) -> bool:
    """Whether, in any column, more of the usual rows lie between this one and `some` than chance allows."""
    shares = []
    for sign in (1, -1):
        nearest = np.where(sign * some >= sign * one, sign * some, np.inf).min(axis=0)
        between = (sign * one <= sign * usual) & (sign * usual < nearest)
        shares.append(np.where(np.isinf(nearest), 1, between.mean(axis=0)))
    return bool((1 - np.minimum(*shares).max()) ** len(some) < 1e-3 / len(one))


def jumps(before: np.ndarray, after: np.ndarray, rows: np.ndarray, ended: np.ndarray) -> np.ndarray:
    """Mark the rows that do not lead to the following one. The two may be rounded or measured apart."""
    at = thinned(np.flatnonzero(~ended[rows[:-1]]))
    start, end, onward = (
        np.nan_to_num(each) for each in (before[rows[at]], after[rows[at]], before[rows[at + 1]])
    )
    slack, found = np.zeros(1), np.zeros(len(rows) - 1, bool)
    if len(at):
        slack, ruler = 1e-3 * np.median(abs(end - start), axis=0), _ruler(start)
        pairs = (start, end), (start, onward), (end, onward), (end, _shuffled(onward))
        step, skip, gap, chance = ((_distances(one, other, ruler) ** 2).mean() for one, other in pairs)
        # Two readings of one state are equally far from the state before it.
        differ = (end != onward).any(axis=1).mean()  # rows that match exactly are no sign of noise
        if abs(skip - step) < 0.15 * step and gap < min(1.15 * step, 0.6 * chance * differ):
            slack += 8 * np.median(abs(onward - end), axis=0)
    for first in range(0, len(found), _SAMPLE):
        part = rows[first : first + _SAMPLE + 1]
        one, other = before[part[1:]], after[part[:-1]]
        found[first : first + _SAMPLE] = (abs(one - other) > 1e-6 * abs(one) + slack).any(axis=1)
    return found


def leap(
    start: np.ndarray, end: np.ndarray, before: np.ndarray, after: np.ndarray, usual: np.ndarray
) -> float:
    """Return by how many standard errors these moves are longer than usual ones, or 0 if only a little."""
    if not len(at := thinned(np.flatnonzero(usual))):
        return 0.0
    steps = np.nan_to_num(abs(after[at] - before[at]), posinf=0)
    ruler = 3 * np.quantile(steps, 0.9, axis=0) + 0.1 * steps.mean(axis=0) + 1e-100
    some, others = (_distances(each, np.zeros(1), ruler).mean(axis=1) for each in (end - start, steps))
    return float(_errors_apart(some, others)) if some.mean() > 1.3 * others.mean() else 0.0


def are_related(start: np.ndarray, end: np.ndarray, sure: float = SURE) -> bool:
    """Whether pairs are nearer or further than by chance, or the same pairs come up more often."""
    at = thinned(np.arange(len(start)))
    start, end, ruler = start[at], end[at], _ruler(start[at])
    if stand_apart(_distances(start, end, ruler), _distances(start, _shuffled(end), ruler), sure):
        return True
    starts, ends = keys(start), keys(end)
    chance = [_repetition(starts, _shuffled(ends, seed)) for seed in range(20)]
    return bool(_repetition(starts, ends) > np.mean(chance) + sure * np.std(chance) + 2 * np.log(len(at)))


def are_sorted(values: np.ndarray) -> np.ndarray:
    """Mark the columns that only rise, or only fall, and do so before their last two rows."""
    rises, falls = (values[1:] > values[:-1]).any(axis=0), (values[1:] < values[:-1]).any(axis=0)
    return (rises != falls) & (values[2:-2] != values[2:3]).any(axis=0)


def form_paths(before: np.ndarray, after: np.ndarray, running: np.ndarray) -> bool:
    """Whether the rows are the steps of episodes, however shuffled, mixed or thinned."""
    starts, ends = keys(before), keys(after)
    codes = np.unique(np.append(starts, ends[running]), return_inverse=True)[1]
    left, reached = (np.bincount(each, minlength=codes.max() + 1) for each in np.split(codes, [len(starts)]))
    if (left == reached).mean() > 0.5:  # a path leaves each observation as often as it reaches it
        return True
    at = thinned(np.flatnonzero(running))
    if are_sorted(before).any():  # samples may be drawn for each state in turn
        return False
    if are_related(after[at], before.take(at + 1, axis=0, mode="wrap")):
        return True  # as where rows were lost, or readings are noisy
    lags = [lag for lag in range(-_MOST_STREAMS, _MOST_STREAMS + 1) if lag]
    joins = np.array([(ends[at] == starts.take(at + lag, mode="wrap")).sum() for lag in lags])
    return bool(joins.max() > np.median(joins) + SURE * np.sqrt(np.median(joins) + 2))


def seem_unordered(observations: np.ndarray, rows: np.ndarray, may_be_shuffled: bool) -> bool:
    """Whether these rows say far more about later ones than the following ones, or nothing about those."""
    lags = range(1, min(_MOST_STREAMS, len(observations) // 8) + 1)
    rows = thinned(rows[rows < len(observations) - len(lags)])
    if len(rows) < _FEWEST_PAIRS or not np.ptp(observations[rows], axis=0).any():
        return False
    states, is_sorted = keys(observations), are_sorted(observations)
    runs = states[np.append(True, states[1:] != states[:-1])]
    are_together = len(runs) < len(states) / 2 and len(np.unique(runs)) == len(runs)  # equal rows, that is
    if is_sorted.all() or are_together:
        return True
    if is_sorted.any():  # a sort would make those columns look like steps
        states = keys(observations := observations[:, ~is_sorted])
    start = observations[rows]
    some, ruler = rows[:: len(rows) // 1000 + 1], _ruler(start)
    apart = np.array([_distances(observations[some], observations[some + lag], ruler).mean() for lag in lags])
    told = np.array([_repetition(states[rows], states[rows + lag]) for lag in lags])
    chance = [_repetition(states[rows], _shuffled(states[rows], seed)) for seed in range(10)]
    told -= np.mean(chance)
    # In a Markov chain, a state says most about the one that follows it.
    is_nearer = (apart > 0) & (apart < 0.6 * apart[0]) & (told >= told[0])
    is_far = apart[0] > 0.6 * _distances(start, _shuffled(start), ruler).mean()
    noise = max(0.1 * len(rows), 2 * SURE * float(np.std(chance)))  # the most of many lags is taken
    is_mixed = (is_far and is_nearer.any()) or told.max() > 2 * max(told[0], 0) + noise
    sure = np.clip(len(rows) ** 0.5 / 3, LIKELY, SURE)  # a short log cannot show as much
    is_shuffled = may_be_shuffled and not are_related(start, observations[rows + 1], sure)
    return is_shuffled or (is_mixed and len(rows) >= _MANY_PAIRS)


def gain(observations: np.ndarray, rows: np.ndarray, groups: np.ndarray, ended: np.ndarray) -> float:
    """Return by how many standard errors a row is nearer to the following one of its group, in this order."""
    at = thinned(np.flatnonzero((np.diff(rows) != 1) & (np.diff(groups[rows]) == 0)))
    at = at[(rows[at] < len(rows) - 1) & ~ended[rows[at]]]
    if len(at) < 2:
        return 0.0
    start, ruler = observations[rows[at]], _ruler(observations[thinned(rows)])
    old, new = (_distances(start, observations[each], ruler) for each in (rows[at] + 1, rows[at + 1]))
    return float(_errors_apart(old.mean(axis=1), new.mean(axis=1)))


def stand_apart(some: np.ndarray, others: np.ndarray, sure: float = SURE) -> bool:
    """Whether any column's mean differs between two samples by far more than chance allows."""
    return bool((abs(_errors_apart(some, others)) > sure).any())


def _errors_apart(some: np.ndarray, others: np.ndarray) -> np.ndarray:
    error = np.concatenate([some, others]).std(axis=0) * np.sqrt(1 / len(some) + 1 / len(others))
    return (some.mean(axis=0) - others.mean(axis=0)) / (error + 1e-12)


def _repetition(starts: np.ndarray, ends: np.ndarray) -> float:
    """Return the pairs' number times their mutual information, less what depends on the starts alone."""
    both, one = (np.unique(each, return_counts=True)[1] for each in (starts * np.uint64(3) + ends, ends))
    return float(both @ np.log(both) - one @ np.log(one))


def _shuffled(values: np.ndarray, seed: int = 0) -> np.ndarray:
    return np.random.default_rng(seed).permutation(values)


def _ruler(observations: np.ndarray) -> np.ndarray:
    """Return how far apart two of them usually are."""
    apart = np.nan_to_num(abs(observations - _shuffled(observations)), posinf=0)
    return np.median(apart, axis=0) + 0.01 * apart.mean(axis=0) + 1e-100


def _distances(start: np.ndarray, end: np.ndarray, ruler: np.ndarray) -> np.ndarray:
    """They are at most 1, so that a wild reading counts for little."""
    apart = np.nan_to_num(abs(end - start), posinf=0)
    return np.tanh(np.minimum(apart, 20 * ruler) / ruler)
