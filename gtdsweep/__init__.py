"""Hyperparameter sweeps of gradient-TD learners. Names load on first use, to keep start-up short."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from gtdsweep.core.user_code import import_stamps
from gtdsweep.version import VERSION as __version__

if TYPE_CHECKING:
    from gtdsweep.api import delete, load, rename, submit, track
    from gtdsweep.checker import check
    from gtdsweep.core.exceptions import InputError, RunError
    from gtdsweep.core.transitions import Transitions
    from gtdsweep.envs import FiniteMDP, make_problem
    from gtdsweep.learners import fit
    from gtdsweep.run.executors.on_ray import one_ray
    from gtdsweep.tables.formats import save_table

__all__ = [
    "FiniteMDP",
    "InputError",
    "RunError",
    "Transitions",
    "__version__",
    "check",
    "delete",
    "fit",
    "load",
    "make_problem",
    "one_ray",
    "rename",
    "save_table",
    "submit",
    "track",
]

_HOMES = {
    "FiniteMDP": "envs",
    "InputError": "core.exceptions",
    "RunError": "core.exceptions",
    "Transitions": "core.transitions",
    "check": "checker",
    "delete": "api",
    "fit": "learners",
    "load": "api",
    "make_problem": "envs",
    "one_ray": "run.executors.on_ray",
    "rename": "api",
    "save_table": "tables.formats",
    "submit": "api",
    "track": "api",
}

import_stamps.start()


def __getattr__(name: str) -> Any:
    if name in ("envs", "learners"):
        return import_module(f"gtdsweep.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'gtdsweep' has no attribute {name!r}")
    return getattr(import_module(f"gtdsweep.{_HOMES[name]}"), name)
