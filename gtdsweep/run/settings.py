"""How a sweep is run. None of it is part of a cell's identity."""

from dataclasses import dataclass

from gtdsweep.core.exceptions import InputError, suggest
from gtdsweep.core.processes.machine import refuse_windows, usable_cores

TRACKED_LEVELS = ("auto", "cells", "configs", "best")
CHOICES = {
    "executor": ("ray", "inline"),
    "engine": ("auto", "numba", "numpy"),
    "track": (*TRACKED_LEVELS, "none"),
}


@dataclass(frozen=True)
class Settings:
    executor: str = "ray"
    cpus: int | None = None
    address: str | None = None
    cells_per_task: int | None = None
    engine: str = "auto"
    track: str = "auto"
    tracking_uri: str | None = None

    def __post_init__(self) -> None:
        from gtdsweep.core.values import Count  # it loads NumPy, which `--help` does without

        refuse_windows()
        for name, choices in CHOICES.items():
            if (value := getattr(self, name)) not in choices:
                raise InputError(f"There is no {name} {value!r}. {suggest(value, choices)}")
        for name in ("cpus", "cells_per_task"):
            if (count := getattr(self, name)) is not None:
                object.__setattr__(self, name, Count(low=1).checked(name, count))
        if self.address and self.executor != "ray":
            raise InputError("An address names a Ray cluster, so it cannot go with the inline executor.")

    @property
    def cores(self) -> int:
        """How many tasks run at once, as far as that is known before Ray starts."""
        return 1 if self.executor == "inline" else self.cpus or usable_cores()
