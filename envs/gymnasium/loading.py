"""From an id or a function to a Gymnasium environment."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from gtdsweep.core.exceptions import InputError, suggest
from gtdsweep.core.user_code.blame import blame_user
from gtdsweep.core.user_code.imports import project_imports
from gtdsweep.core.user_code.inspection.libraries import package_of
from gtdsweep.core.user_code.inspection.outdated import bring_up_to_date
from gtdsweep.core.user_code.references import is_code, load_code
from gtdsweep.envs.gymnasium.old_api import check_class, is_gyms, is_in_gyms_registry, old_api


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
            type(error.__cause__).__name__ == "NameNotFound" and is_in_gyms_registry(id_)
        ):
            raise _of_gym(id_) from error
        raise
    check_class(id_, env)
    return env


def _blames_gym(error: BaseException | None) -> bool:
    """Whether Gymnasium gave up on one of Gym's environments or spaces, as its last frame shows."""
    trace = error and error.__traceback__
    while trace and trace.tb_next:
        trace = trace.tb_next
    if not (trace and trace.tb_frame.f_globals.get("__name__", "").startswith("gymnasium.")):
        return False
    return any(map(is_gyms, trace.tb_frame.f_locals.values()))


def _of_gym(id_: str) -> InputError:
    return old_api(id_, "it uses gym's classes or registry", "Import gymnasium in place of gym")


def _check_known(id_: str, known: list[str]) -> None:
    versions = [each for each in known if each.rpartition("-v")[0] == (id_.rpartition("-v")[0] or id_)]
    if not versions and is_in_gyms_registry(id_):
        raise _of_gym(id_)
    if not versions or id_.rpartition("-v")[0]:  # with no version, Gymnasium takes the latest
        advice = f"It has {' and '.join(versions)}." if versions else suggest(id_, known)
        other = "" if versions else f" If another package registers it, name that too, as in package:{id_}."
        raise InputError(f"Gymnasium has no environment with the id {id_!r}. {advice}{other}")
