"""Lifting Gymnasium's `TimeLimit` for a rollout, where the environment goes on past it as it did before."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, NoReturn

import numpy as np

from gtdsweep.core.notices import notify_once
from gtdsweep.core.user_code.blame import describe
from gtdsweep.envs.gymnasium.copying import StartOver, is_refused_write
from gtdsweep.envs.gymnasium.generators import layers

_AUDITS = 40
_FEWEST_ROWS, _MOST_ROWS, _MOST_COLUMNS = 20, 2000, 200
_TELLING_GAIN = 0.08  # in Brier's score, which is 0.25 for a guess


class TimeLimits:
    """Each method raises `StartOver` on finding that the limits must stay."""

    def __init__(self, name: str) -> None:
        self._name, self._reason = name, ""
        self._audits: list[tuple[np.ndarray, np.ndarray]] = []  # steps within the limit, and past it
        self.were_passed = False  # by the last rollout

    @contextmanager
    def lifted(self, env: Any, lift: bool = True) -> Iterator[None]:
        """No wrapper sees a truncation, so none can reset the environment or change the reward for it."""
        from gymnasium.wrappers import TimeLimit

        # A subclass with a step of its own may do anything at the limit.
        limits = [each for each in layers(env) if isinstance(each, TimeLimit) and lift and not self._reason]
        limits = [each for each in limits if type(each).step is TimeLimit.step]
        for each in limits:
            vars(each)["step"] = partial(_counted_step, each)
        try:
            yield
        except Exception as error:
            if any(map(_has_passed, limits)) and not is_refused_write(error):
                self._keep(f"it fails past its time limit ({describe(error)})")
            raise
        finally:
            self.were_passed = any(map(_has_passed, limits))
            for each in limits:
                del vars(each)["step"]

    def audit(self, env: Any, record: Callable[[bool], np.ndarray]) -> None:
        """Compare a rollout that passed the limit with the same one that stops there.

        `record` repeats it, lifted or not. A row holds an observation, the action, the observation's change,
        the reward, and whether the step terminated.
        """
        is_known = all(type(each).__module__.startswith("gymnasium.") for each in layers(env))
        if is_known or len(self._audits) >= _AUDITS:
            return
        within, whole = record(False), record(True)
        count, ending = len(within), np.s_[-2:]
        # A wrapper that resets at once shows another last observation, which changes no return.
        is_same = np.array_equal(within[:-1], whole[: count - 1]) and len(whole) >= count
        if not (is_same and np.array_equal(within[-1, ending], whole[count - 1, ending])):
            self._keep("a wrapper acts on its time limit")
        self._audits.append(
            (_thinned(within, _MOST_ROWS // _AUDITS), _thinned(whole[count:], _MOST_ROWS // _AUDITS))
        )
        if len(self._audits) == _AUDITS:
            self._compare()

    def check(self) -> None:
        """Make the checks that were put off. Call it after the last rollout."""
        if 1 < len(self._audits) < _AUDITS:
            self._compare()

    def _compare(self) -> None:
        within, past = map(np.concatenate, zip(*self._audits, strict=True))
        if not np.isfinite(past).all() or _outcomes_differ(within, past):
            self._keep("its steps past its time limit are unlike those before it")

    def _keep(self, reason: str) -> NoReturn:
        self._reason, self._audits = reason, []
        notify_once(f"Rollouts of {self._name} stop at the time limit, because {reason}.")
        raise StartOver


def _counted_step(limit: Any, action: Any) -> Any:
    """The limit keeps its length and its count, since other wrappers may read them."""
    outcome = limit.env.step(action)
    limit._elapsed_steps += 1
    return outcome


def _has_passed(limit: Any) -> bool:
    return bool(limit._elapsed_steps >= limit._max_episode_steps)


def _thinned(rows: np.ndarray, count: int) -> np.ndarray:
    return rows[np.sort(np.random.default_rng(len(rows)).permutation(len(rows))[:count])]


def _outcomes_differ(within: np.ndarray, past: np.ndarray) -> bool:
    """Whether a step's outcome tells on which side of the limit it lies, beyond what its start tells."""
    if (count := min(len(within), len(past))) < _FEWEST_ROWS:
        return False
    from sklearn.ensemble import ExtraTreesRegressor

    rows = np.stack([_thinned(within, count), _thinned(past, count)], axis=1).reshape(2 * count, -1)
    is_past, size = np.arange(2 * count) % 2, (rows.shape[1] - 3) // 2
    shown = np.unique(np.linspace(0, size - 1, _MOST_COLUMNS).astype(int))

    def error(columns: np.ndarray) -> float:
        """The trees are judged on other rollouts than they were grown on."""
        trees = ExtraTreesRegressor(20, min_samples_leaf=3, random_state=0)
        trees.fit(rows[:count, columns], is_past[:count])
        return float(np.mean((trees.predict(rows[count:, columns]) - is_past[count:]) ** 2))

    start = np.append(shown, size)
    return min(error(start), 0.25) - error(np.r_[start, size + 1 + shown, -2, -1]) > _TELLING_GAIN
