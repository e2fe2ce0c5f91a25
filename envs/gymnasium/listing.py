"""What an environment says of itself in `P` and `initial_state_distrib`, where the behaviour can go."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gtdsweep.envs.gymnasium.policies import Chances
from gtdsweep.envs.gymnasium.simulator import Simulator, begin_episode

Row = list[tuple[Any, ...]]  # each outcome's chance, successor, reward and whether it ends the episode

_RESETS = 10_000
_SUM_TOLERANCE = 1e-5


class UnusableTableError(Exception):
    """Its message says why, as a clause about the environment."""


@dataclass(frozen=True, eq=False)
class Listing:
    observations: range
    actions: range
    start: np.ndarray
    states_its_start: bool
    policies: dict[int, tuple[Chances, Chances]]  # the target and the behaviour, by observation
    rows: dict[tuple[int, int], Row]  # by observation and index of action, in the order they are reached

    @classmethod
    def of(cls, simulator: Simulator, env: Any, observations: range) -> "Listing":
        begin_episode(env, 0)
        stated: Any = getattr(env, "initial_state_distrib", None)
        is_stated = np.shape(stated) == (len(observations),)
        start = np.array(stated, dtype=float) if is_stated else _even_start(env, observations)
        if not _is_distribution(start):
            raise UnusableTableError("its initial_state_distrib is not a distribution")
        ask, policies, rows = simulator.policies(), {}, {}
        reached = [observations[i] for i in np.flatnonzero(start)]
        known = set(reached)
        for observation in reached:  # the list grows as successors are met
            policies[observation] = ask(observation)
            for index in np.flatnonzero(policies[observation][1]).tolist():
                row = _checked_row(env, observation, simulator.actions[index], observations)
                rows[observation, index] = row
                for chance, successor, _, ends in row:
                    if chance > 0 and not ends and int(successor) not in known:
                        known.add(int(successor))
                        reached.append(int(successor))
        return cls(observations, simulator.actions, start, is_stated, policies, rows)


def read_row(env: Any, observation: int, action: int) -> Row:
    return list(map(tuple, env.P[observation][action]))


def _checked_row(env: Any, observation: int, action: int, observations: range) -> Row:
    try:
        row = read_row(env, observation, action)
        is_sound = _is_distribution(np.array([outcome[0] for outcome in row], dtype=float)) and all(
            np.isfinite(float(reward)) and (ends or int(successor) in observations)
            for chance, successor, reward, ends in row
            if chance > 0
        )
    except (LookupError, TypeError, ValueError):
        is_sound = False
    if not is_sound:
        raise UnusableTableError(
            f"P[{observation}][{action}] is not a list of (chance, next state, reward, terminated) "
            "whose chances sum to 1"
        )
    return row


def _even_start(env: Any, observations: range) -> np.ndarray:
    """Guess that the starts are equally likely, which is tested like a stated distribution."""
    seen = {int(begin_episode(env, seed)) for seed in range(_RESETS)}
    return np.isin(observations, list(seen)) / len(seen)


def _is_distribution(chances: np.ndarray) -> bool:
    return bool((chances >= 0).all() and abs(chances.sum() - 1) <= _SUM_TOLERANCE)
