"""Gymnasium's observation and action spaces, in our terms."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from gtdsweep.core.exceptions import InputError
from gtdsweep.envs.features.space import Space


def actions_of(env: Any, name: str) -> range:
    from gymnasium.spaces import Discrete

    if not isinstance(space := env.action_space, Discrete):
        raise InputError(
            f"{name} has the action space {space}, and only discrete actions (Discrete) are supported. "
            "For continuous or compound actions, let `id` name a function that wraps the environment in a "
            "gymnasium.ActionWrapper with a few actions to choose from."
        )
    return range(int(space.start), int(space.start + space.n))


def space_of(env: Any, name: str) -> Space:
    """An observation with several parts is their numbers, end to end."""
    parts = list(_parts(env.observation_space, name))
    low, high = (np.concatenate([np.ravel(part[end]) for part in parts]).astype(float) for end in (0, 1))
    shape, is_discrete = env.observation_space.shape, all(part[2] for part in parts)
    fields = _fields(env.observation_space, name)
    return Space((len(low),) if shape is None else shape, low, high, is_discrete, named=fields)


def _fields(space: Any, name: str) -> tuple[Any, ...]:
    """A `Dict` has a column for each key. Other spaces do not name their numbers."""
    if not isinstance(inner := getattr(space, "spaces", None), dict):
        return ()
    from gtdsweep.envs.features.fields import Field

    sizes = {str(key): sum(np.size(part[0]) for part in _parts(each, name)) for key, each in inner.items()}
    return tuple(Field(key, size if size > 1 else None) for key, size in sizes.items())


def as_array(observation: Any, space: Any) -> np.ndarray:
    """Return a copy, since an environment may go on to change what it returned."""
    if (inner := getattr(space, "spaces", None)) is None:
        return np.array(observation)
    keys = inner if isinstance(inner, dict) else range(len(inner))
    return np.concatenate([as_array(observation[key], inner[key]).ravel() for key in keys])


def _parts(space: Any, name: str) -> Iterator[tuple[Any, Any, bool]]:
    """Yield the bounds of each part, and whether it holds whole numbers."""
    from gymnasium import spaces

    if isinstance(space, spaces.Tuple | spaces.Dict):
        for inner in space.spaces.values() if isinstance(space, spaces.Dict) else space.spaces:
            yield from _parts(inner, name)
    elif isinstance(space, spaces.Box):
        yield space.low, space.high, space.dtype.kind in "biu" and space.is_bounded()
    elif isinstance(space, spaces.Discrete):
        yield space.start, space.start + space.n - 1, True
    elif isinstance(space, spaces.MultiDiscrete):
        yield space.start, space.start + space.nvec - 1, True
    elif isinstance(space, spaces.MultiBinary):
        yield np.zeros(space.shape), np.ones(space.shape), True
    else:
        raise InputError(
            f"{name} has observations of the kind {space}, which are not a fixed count of numbers."
        )
