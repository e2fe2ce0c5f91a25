"""From an id or a function to a Gymnasium environment, refusing one that was written for the old Gym."""

import inspect
import sys
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from gtdsweep.core.exceptions import InputError, suggest
from gtdsweep.core.spelling import listed
from gtdsweep.core.user_code.blame import blame_user
from gtdsweep.core.user_code.imports import project_imports
from gtdsweep.core.user_code.inspection.libraries import package_of
from gtdsweep.core.user_code.inspection.outdated import bring_up_to_date
from gtdsweep.core.user_code.references import is_code, load_code
from gtdsweep.envs.gymnasium.generators import layers

_API = (
    "In Gymnasium, `reset(self, *, seed=None, options=None)` calls `super().reset(seed=seed)` and returns "
    "(observation, info), and `step` returns (observation, reward, terminated, truncated, info)."
)
_SHIMMY = (
    "If you cannot edit it, `pip install shimmy` and let `id` name a function that returns "
    "shimmy.GymV21CompatibilityV0(env=...), or GymV26CompatibilityV0 for Gym 0.26."
)


def load_environment(
    id_: str, kwargs: dict[str, Any], folder: Path, is_checked: bool = True
) -> tuple[Any, Callable[[], Any]]:
    """Return the environment, and a function that makes another. Code that `is_checked` is up to date."""
    try:
        import gymnasium
    except ImportError:
        raise InputError(
            "This problem needs the gymnasium package, which is not installed. Run `pip install gymnasium`, "
            "or install gtdsweep with its extra, as in `pip install '.[gymnasium]'`."
        ) from None
    if is_code(id_):
        if not callable(given := load_code(id_, folder)) and kwargs:
            raise InputError(f"kwargs has no effect, because {id_} is already made. Give a function instead.")
        make = partial(given, **kwargs) if callable(given) else lambda: given
    else:
        if ":" not in id_ and id_ not in gymnasium.registry:
            _check_known(id_, list(gymnasium.registry))
        make = partial(gymnasium.make, id_, **kwargs)
    env = _made(id_, make, folder)
    # Only now is a registered environment's code known. It may have been made from what a cache held.
    if not (is_checked or is_code(id_) or package_of(env.unwrapped) == "gymnasium") and bring_up_to_date(env):
        env = _made(id_, make, folder)
    return env, make


def _made(id_: str, make: Callable[[], Any], folder: Path) -> Any:
    try:
        with project_imports(folder, ""), blame_user(f"Making {id_}"):
            env = make()
    except InputError as error:
        if _blames_gym(error.__cause__) or (
            type(error.__cause__).__name__ == "NameNotFound" and _is_in_gyms_registry(id_)
        ):
            raise _of_gym(id_) from error
        raise
    _check_class(id_, env)
    return env


def _blames_gym(error: BaseException | None) -> bool:
    """Whether Gymnasium gave up on one of Gym's environments or spaces, as its last frame shows."""
    trace = error and error.__traceback__
    while trace and trace.tb_next:
        trace = trace.tb_next
    if not (trace and trace.tb_frame.f_globals.get("__name__", "").startswith("gymnasium.")):
        return False
    return any(map(_is_gyms, trace.tb_frame.f_locals.values()))


def _of_gym(id_: str) -> InputError:
    return _old_api(id_, "it uses gym's classes or registry", "Import gymnasium in place of gym")


def _check_known(id_: str, known: list[str]) -> None:
    versions = [each for each in known if each.rpartition("-v")[0] == (id_.rpartition("-v")[0] or id_)]
    if not versions and _is_in_gyms_registry(id_):
        raise _of_gym(id_)
    if not versions or id_.rpartition("-v")[0]:  # with no version, Gymnasium takes the latest
        advice = f"It has {listed(versions)}." if versions else suggest(id_, known)
        other = "" if versions else f" If another package registers it, name that too, as in package:{id_}."
        raise InputError(f"Gymnasium has no environment with the id {id_!r}. {advice}{other}")


def _check_class(name: str, env: Any) -> None:
    """Refuse what can be seen without running it."""
    import gymnasium

    if _is_gyms(env):
        raise _old_api(name, "it is a gym.Env", "Derive it from gymnasium.Env")
    if not isinstance(env, gymnasium.Env):
        fix = f" Derive it from gymnasium.Env. {_API}" if hasattr(env, "step") else ""
        raise InputError(f"{name} must give a gymnasium.Env, not {type(env).__name__}.{fix}")
    for space in ("observation_space", "action_space"):
        if _is_gyms(getattr(env, space, None)):
            raise _old_api(name, f"its {space} is from gym.spaces", "Take its spaces from gymnasium.spaces")


def check_start(name: str, start: object) -> None:
    """An observation of two numbers would pass for an observation and its info."""
    if not _has_info(start):
        raise _no_info(name)


def _is_gyms(thing: object) -> bool:
    classes = (thing if isinstance(thing, type) else type(thing)).__mro__
    return any(each.__module__.partition(".")[0] == "gym" for each in classes)


def _is_in_gyms_registry(id_: str) -> bool:
    registry = getattr(sys.modules.get("gym.envs.registration"), "registry", {})
    return id_.rpartition(":")[2] in getattr(registry, "env_specs", registry)


def _old_api(name: str, sign: str, fix: str) -> InputError:
    return InputError(f"{name} is written for the old Gym API: {sign}. {fix}. {_API} {_SHIMMY}")


def fault_in_calls(name: str, env: Any) -> InputError | None:
    """A wrapper fails on what it wraps in words of its own, so the innermost layer is tried first."""
    for layer in reversed(list(layers(env))):
        given = {"seed": 0} if layer is env else {"seed": 0, "options": None}
        try:
            inspect.signature(layer.reset).bind(**given)
        except TypeError:
            return _old_api(name, f"its reset does not take {' and '.join(given)}", "Add what is missing")
        if not _has_info(layer.reset(**given)):
            return _no_info(name)
        if len(layer.step(layer.action_space.sample())) == 4:
            return _old_api(name, "its step returns 4 values", "Split `done` into terminated and truncated")
    return None


def _has_info(start: object) -> bool:
    return isinstance(start, tuple | list) and len(start) == 2 and isinstance(start[1], Mapping | None)


def _no_info(name: str) -> InputError:
    return _old_api(name, "its reset returns no info", "Return (observation, {})")
