"""Refusing a log that cannot support an estimate."""

import numpy as np

from gtdsweep.core.exceptions import InputError
from gtdsweep.envs.logged.episodes import FEWEST_EPISODES, Episodes

_FEWEST_HORIZONS, _FEWEST_WITH_EPISODES = 10, 2
_FEWEST_EFFECTIVE_ROWS, _LEAST_EFFECTIVE_SHARE = 100, 0.1  # either is enough
_MOST_RATIO_GAP, _STANDARD_ERRORS = 0.1, 4

MORE_COVERAGE = "Log more steps with the target's actions, or choose a target nearer to the behaviour."


def effective_rows(rho: np.ndarray) -> float:
    """Return how many on-policy rows these ratios are worth."""
    return float(rho.sum() ** 2 / (rho**2).sum()) if rho.any() else 0.0


def check_ratios(rho: np.ndarray) -> None:
    if (effective := effective_rows(rho)) < min(_FEWEST_EFFECTIVE_ROWS, _LEAST_EFFECTIVE_SHARE * len(rho)):
        raise InputError(
            f"The behaviour hardly covers the target: with their importance ratios, the log's {len(rho):,} "
            f"rows are worth about {effective:.0f}. {MORE_COVERAGE}"
        )
    if abs(rho.mean() - 1) > _MOST_RATIO_GAP + _STANDARD_ERRORS * rho.std() / len(rho) ** 0.5:
        raise InputError(
            f"The log's importance ratios have the mean {rho.mean():.3g}, and true ones have the mean 1. "
            "Check that pi is the target's probability of the action taken, that mu is the behaviour's, "
            "that no ratio was clipped, and that the behaviour takes every action that the target does."
        )


def check_horizons(log: Episodes, gamma: float) -> None:
    """A return is over when its episode terminates or its discount runs out, and a log needs several.

    Many episodes are independent samples in any case, so they need fewer rows.
    """
    count, endings = int(log.bounds[-1]), int(log.steps["terminated"].sum())
    horizons = _FEWEST_HORIZONS if log.origins[-1] + 1 < FEWEST_EPISODES else _FEWEST_WITH_EPISODES
    if endings < _FEWEST_HORIZONS and round(count * (1 - gamma), 6) < horizons:
        rows = f", or {horizons / (1 - gamma):,.0f} rows where it has {count:,}" if gamma < 1 else ""
        raise InputError(
            f"The log is too short for gamma {gamma:g}. A score needs {_FEWEST_HORIZONS} episodes that "
            f"terminate where it has {endings}{rows}. Mark real endings as `terminated`, lower gamma, or log "
            "more steps."
        )
