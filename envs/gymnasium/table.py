"""An environment's transition table, `env.unwrapped.P`, as a finite MDP."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np

from gtdsweep.core.notices import notify
from gtdsweep.envs.features.maps import FeatureMap
from gtdsweep.envs.finite.definition import FiniteDefinition
from gtdsweep.envs.finite.mdp import LONGEST_EPISODE, FiniteMDP
from gtdsweep.envs.gymnasium.generators import layers
from gtdsweep.envs.gymnasium.law import check_steps, check_wrappers
from gtdsweep.envs.gymnasium.listing import Listing, UnusableTableError
from gtdsweep.envs.gymnasium.simulator import Simulator
from gtdsweep.envs.limits import MAX_STATES, MAX_TRANSITIONS, check_features


@dataclass(frozen=True, eq=False, kw_only=True)
class TableDefinition(FiniteDefinition):
    features: FeatureMap

    @property
    def feature_map(self) -> FeatureMap:
        return self.features


@dataclass(frozen=True, eq=False)
class Table:
    """The arrays of a `FiniteMDP` but for its features, with the observation that each state shows."""

    arrays: dict[str, Any]
    observations: np.ndarray

    def definition(self, name: str, gamma: float, features: FeatureMap) -> TableDefinition:
        check_features(features.width)
        mdp = FiniteMDP(**self.arrays, features=features(self.observations), gamma=gamma, actions_first=False)
        return TableDefinition(mdp, name=name, features=features)


def read_table(simulator: Simulator) -> Table | None:
    """Return None if there is no table, or none that can stand for the environment."""
    with simulator.running():
        env = simulator.new_env()
        if not hasattr(env.unwrapped, "P") or not _counts_states(env.unwrapped.observation_space):
            return None
        try:
            return _checked_table(simulator, env)
        except UnusableTableError as reason:
            notify(f"{simulator.env.name} is simulated, and not solved from its transition table: {reason}.")
    return None


def _counts_states(space: Any) -> bool:
    return space.shape == () and space.dtype.kind in "biu"


def _checked_table(simulator: Simulator, env: Any) -> Table:
    if simulator.policies().take_info:
        raise UnusableTableError("a policy takes `info`, which only real steps give")
    check_wrappers(env)
    low, high = int(simulator.space.low[0]), int(simulator.space.high[0])
    _check_size(high - low + 2, len(simulator.actions))
    listing, time_limit = Listing.of(simulator, env.unwrapped, range(low, high + 1)), _time_limit(env)
    table = _table(listing, time_limit)
    check_steps(env.unwrapped, listing, time_limit)
    return table


def _check_size(states: int, actions: int) -> None:
    if states > MAX_STATES or states**2 * actions > MAX_TRANSITIONS:
        raise UnusableTableError("it is too large to solve")


def _time_limit(env: Any) -> int | None:
    from gymnasium.wrappers import TimeLimit

    limits = [layer._max_episode_steps for layer in layers(env) if isinstance(layer, TimeLimit)]
    return min(*limits, LONGEST_EPISODE) if limits else None


def _table(listing: Listing, time_limit: int | None) -> Table:
    """State i shows observation i. Further states are endings, or copies that are reached for another reward.

    A state that the behaviour never acts from counts as terminal, and the policies are not asked about it.
    """
    numbers: dict[tuple[int | None, int], int] = {(each, 0): i for i, each in enumerate(listing.observations)}
    moves = defaultdict[tuple[int, int], dict[tuple[int, float], float]](dict)
    for pair, outcomes in listing.rows.items():
        rewards = defaultdict[int | None, list[float]](list)
        for chance, successor, reward, ends in outcomes:
            if chance > 0:
                successor = None if ends else int(successor)
                if reward not in rewards[successor]:
                    rewards[successor].append(reward)
                state = numbers.setdefault((successor, rewards[successor].index(reward)), len(numbers))
                moves[pair][state, reward] = moves[pair].get((state, reward), 0) + chance
    shown: list[Any] = [observation for observation, _ in numbers]
    _check_size(size := len(shown), actions := len(listing.actions))
    transitions, paid, policy = *np.zeros((2, size, actions, size)), np.zeros((2, size, actions))
    for state, observation in enumerate(shown):
        if observation in listing.policies:
            policy[:, state] = listing.policies[observation]
            for index in range(actions):
                for (successor, reward), chance in moves[observation, index].items():
                    transitions[state, index, successor], paid[state, index, successor] = chance, reward
    start = np.pad(listing.start, (0, size - len(listing.start)))
    live = np.array([observation in listing.policies for observation in shown])
    is_cut = time_limit and _can_outlast(transitions.any(axis=1) & live, start > 0, time_limit)
    arrays = {
        "transitions": transitions,
        "rewards": paid,
        "target": policy[0],
        "behaviour": policy[1],
        "start": start,
        "terminal": ~live,
        "time_limit": time_limit if is_cut else None,
    }
    first = next(iter(listing.policies))
    return Table(arrays, np.array([each if each in listing.policies else first for each in shown]))


def _can_outlast(edges: np.ndarray, starts: np.ndarray, steps: int) -> bool:
    """A path with as many steps as there are states holds a loop, and so can go on for ever."""
    for _ in range(min(steps, len(edges))):
        starts = edges[starts].any(axis=0)
    return bool(starts.any())
