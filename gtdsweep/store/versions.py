"""The versions of Python and the libraries that a sweep's cells ran with."""

import platform
from collections.abc import Iterable
from functools import cache
from importlib import metadata

from gtdsweep.envs.gymnasium.environment import GYMNASIUM
from gtdsweep.store.formats import Json
from gtdsweep.sweep.model import Sweep
from gtdsweep.version import VERSION

Versions = dict[str, str]

_LIBRARIES = ("numpy", "scipy", "numba", "ray", "mlflow", "pyarrow")

installed_version = cache(metadata.version)  # reading them all is a fifth of a small submit


def installed_for(sweep: Sweep) -> Versions:
    is_simulated = any(each.source and each.source.reference == GYMNASIUM for each in sweep.problems)
    names = (*_LIBRARIES, GYMNASIUM) if is_simulated else _LIBRARIES
    libraries = {name: installed_version(name) for name in names}
    return {"python": platform.python_version(), "gtdsweep": VERSION} | libraries


def recorded_in(description: Json) -> list[Versions]:
    return [each for each in (*description.get("earlier_versions", ()), description.get("versions")) if each]


def as_recorded(sets: Iterable[Versions]) -> Json:
    """Return a description's keys for these sets, the earliest first. One that another holds is left out."""
    kept: list[Versions] = []
    for new in sets:
        if not any(new.items() <= each.items() for each in kept):
            kept = [*(each for each in kept if not each.items() <= new.items()), new]
    return {"versions": kept[-1] if kept else {}, "earlier_versions": kept[:-1]}
