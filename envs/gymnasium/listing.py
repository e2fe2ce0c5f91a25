"""What an environment lists in `P` and `initial_state_distrib`, and real episodes that are held to it."""

import random
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from gtdsweep.envs.gymnasium.policies import Chances
from gtdsweep.envs.gymnasium.simulator import Simulator, seeded_reset

Row = list[tuple[Any, ...]]  # each outcome's chance, successor, reward and whether it ends the episode

_RESETS = 10_000
_SUM_TOLERANCE = 1e-5
# From an observation and the episode's length so far, to the observation to step from and an action's index.
Guide = Callable[[int, int], tuple[int, int]]
Outcome = tuple[int | None, float]  # a successor, or None for an ending, and a reward

_RESET_COST = 4  # in steps
_REREADING = 8  # tries of a state and action, from one look at the live table to the next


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
        seeded_reset(env, 0)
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


def _read_row(env: Any, observation: int, action: int) -> Row:
    return list(map(tuple, env.P[observation][action]))


def _checked_row(env: Any, observation: int, action: int, observations: range) -> Row:
    try:
        row = _read_row(env, observation, action)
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
    seen = {int(seeded_reset(env, seed)[0]) for seed in range(_RESETS)}
    return np.isin(observations, list(seen)) / len(seen)


def _is_distribution(chances: np.ndarray) -> bool:
    return bool((chances >= 0).all() and abs(chances.sum() - 1) <= _SUM_TOLERANCE)


class Draw(NamedTuple):
    """A step that had several possible outcomes."""

    pair: int  # numbers its state and action
    shape: int  # numbers its list of chances, which many pairs may share
    outcome: int
    chance: float
    age: int
    before: int  # numbers the action and outcome of the step before


class Probe:
    """It raises `UnusableTableError` at anything that the table rules out, and records the rest."""

    def __init__(self, env: Any, listing: Listing) -> None:
        self.env, self.listing = env, listing
        self.random = random.Random(0)
        self.starts: list[int] = []  # as indices into the listing's `start`
        self.draws: list[Draw] = []
        self.tries = dict.fromkeys(listing.rows, 0)
        self.holders = list(vars(env))  # the attributes that have always held the observation
        self.outcomes = {pair: _merged(row) for pair, row in listing.rows.items()}
        shapes: dict[tuple[float, ...], int] = {}
        self._numbers = {
            pair: (number, shapes.setdefault(tuple(chance for _, chance in listed.values()), len(shapes)))
            for number, (pair, listed) in enumerate(self.outcomes.items())
        }

    def walk(self, guide: Guide, steps: int, longest: int, seeded: bool = True) -> None:
        """Run episodes of at most `longest` steps, until they have cost `steps` in all."""
        while (steps := steps - _RESET_COST) > 0:
            observation, before = self._begin(seeded), 0
            for age in range(min(longest, steps)):
                steps, pair = steps - 1, guide(observation, age)
                successor, outcome = self._step(pair, age, before)
                if successor is None:
                    break
                observation, before = successor, 1 + pair[1] + outcome * len(self.listing.actions)

    def _begin(self, seeded: bool) -> int:
        given, _ = seeded_reset(self.env, self.random.getrandbits(31)) if seeded else self.env.reset()
        observation, observations = int(given), self.listing.observations
        if observation not in observations or not self.listing.start[observations.index(observation)]:
            raise UnusableTableError(start_fault(self.listing))
        self.starts.append(observations.index(observation))
        self._note_holders(observation)
        return observation

    def _step(self, pair: tuple[int, int], age: int, before: int) -> tuple[int | None, int]:
        observation, action = pair[0], self.listing.actions[pair[1]]
        is_due = self.tries[pair] % _REREADING == 0
        if is_due and _read_row(self.env, observation, action) != self.listing.rows[pair]:
            raise UnusableTableError("the table changes as it runs")
        self.tries[pair] += 1
        given, reward, terminated, truncated, _ = self.env.step(action)
        if truncated and not terminated:
            raise UnusableTableError("it truncates episodes itself, and not through a TimeLimit wrapper")
        successor, listed = None if terminated else int(given), self.outcomes[pair]
        if (found := listed.get((successor, float(reward)))) is None:
            raise UnusableTableError(f"a step had an outcome that P[{observation}][{action}] does not list")
        if len(listed) > 1:
            self.draws.append(Draw(*self._numbers[pair], *found, age, before))
        if successor is not None:
            self._note_holders(successor)
        return successor, found[0]

    def _note_holders(self, observation: int) -> None:
        held = vars(self.env)
        self.holders = [
            name
            for name in self.holders
            if isinstance(value := held.get(name), int | np.integer) and value == observation
        ]


def start_fault(listing: Listing) -> str:
    if listing.states_its_start:
        return "its episodes do not start as its initial_state_distrib says"
    return "it does not state the chance of each start, as initial_state_distrib"


def _merged(row: Row) -> dict[Outcome, tuple[int, float]]:
    """Return the number and the chance of each outcome that can be told from the others."""
    chances: dict[Outcome, float] = {}
    for chance, successor, reward, ends in row:
        if chance > 0:
            outcome = None if ends else int(successor), float(reward)
            chances[outcome] = chances.get(outcome, 0) + float(chance)
    total = sum(chances.values())
    return {outcome: (number, chance / total) for number, (outcome, chance) in enumerate(chances.items())}
