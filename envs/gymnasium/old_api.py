"""Recognising an environment that was written for Gym before version 0.26, or for Gym at all."""

import inspect
import sys
from collections.abc import Mapping
from typing import Any

from gtdsweep.core.exceptions import InputError
from gtdsweep.envs.gymnasium.generators import layers

_API = (
    "In Gymnasium, `reset(self, *, seed=None, options=None)` calls `super().reset(seed=seed)` and returns "
    "(observation, info), and `step` returns (observation, reward, terminated, truncated, info)."
)
_SHIMMY = (
    "If you cannot edit it, `pip install shimmy` and let `id` name a function that returns "
    "shimmy.GymV21CompatibilityV0(env=...), or GymV26CompatibilityV0 for Gym 0.26."
)


def check_class(name: str, env: Any) -> None:
    """Refuse what can be seen without running it."""
    import gymnasium

    if is_gyms(env):
        raise old_api(name, "it is a gym.Env", "Derive it from gymnasium.Env")
    if not isinstance(env, gymnasium.Env):
        fix = f" Derive it from gymnasium.Env. {_API}" if hasattr(env, "step") else ""
        raise InputError(f"{name} must give a gymnasium.Env, not {type(env).__name__}.{fix}")
    for space in ("observation_space", "action_space"):
        if is_gyms(getattr(env, space, None)):
            raise old_api(name, f"its {space} is from gym.spaces", "Take its spaces from gymnasium.spaces")


def check_start(name: str, start: object) -> None:
    """An observation of two numbers would pass for an observation and its info."""
    if not _has_info(start):
        raise _no_info(name)


def is_gyms(thing: object) -> bool:
    classes = (thing if isinstance(thing, type) else type(thing)).__mro__
    return any(each.__module__.partition(".")[0] == "gym" for each in classes)


def is_in_gyms_registry(id_: str) -> bool:
    registry = getattr(sys.modules.get("gym.envs.registration"), "registry", {})
    return id_.rpartition(":")[2] in getattr(registry, "env_specs", registry)


def old_api(name: str, sign: str, fix: str) -> InputError:
    return InputError(f"{name} is written for the old Gym API: {sign}. {fix}. {_API} {_SHIMMY}")


def fault_in_calls(name: str, env: Any) -> InputError | None:
    """A wrapper fails on what it wraps in words of its own, so the innermost layer is tried first."""
    for layer in reversed(list(layers(env))):
        given = {"seed": 0} if layer is env else {"seed": 0, "options": None}
        try:
            inspect.signature(layer.reset).bind(**given)
        except TypeError:
            return old_api(name, f"its reset does not take {' and '.join(given)}", "Add what is missing")
        if not _has_info(layer.reset(**given)):
            return _no_info(name)
        if len(layer.step(layer.action_space.sample())) == 4:
            return old_api(name, "its step returns 4 values", "Split `done` into terminated and truncated")
    return None


def _has_info(start: object) -> bool:
    return isinstance(start, tuple | list) and len(start) == 2 and isinstance(start[1], Mapping | None)


def _no_info(name: str) -> InputError:
    return old_api(name, "its reset returns no info", "Return (observation, {})")
