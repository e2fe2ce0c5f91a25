"""The memory that a problem will take, so that one too large is refused before any of it is allocated."""

from dataclasses import dataclass

from gtdsweep.core.exceptions import InputError
from gtdsweep.core.processes.machine import spare_address_space, spare_memory

# In multiples of what a problem holds. A sweep pickles it, Ray stores it, and workers lay it out for scoring.
_IN_A_SWEEP, _IN_RAY, _IN_A_WORKER = 3.5, 4, 1.5


@dataclass(frozen=True)
class Footprint:
    """Bytes that are `held` for as long as the problem is, and more that are `working` while it is built."""

    held: float = 0
    working: float = 0
    cause: str = ""  # the subject of a sentence
    remedy: str = ""

    def check(self) -> None:
        self._require(self.held + self.working)

    def check_sweep(self, workers: int) -> None:
        self._require(max(self.held + self.working, _IN_A_SWEEP * self.held))
        needed = self.held * (_IN_RAY + _IN_A_WORKER * workers)
        if workers > 1 and needed > (spare := spare_memory()):
            fewer = int((spare / self.held - _IN_RAY) / _IN_A_WORKER)
            remedy = f"--cpus {fewer}" if fewer > 1 else "--executor inline"
            raise InputError(
                f"{self.cause} needs about {_size(needed)} of memory with {workers} workers, and this "
                f"machine allows {_size(spare)} more. Use {remedy}."
            )

    def _require(self, needed: float) -> None:
        for spare, limiter in ((spare_memory(), "this machine"), (spare_address_space(), "`ulimit`")):
            if needed > spare:
                raise InputError(
                    f"{self.cause} needs about {_size(needed)} of memory, and {limiter} allows "
                    f"{_size(spare)} more. {self.remedy}"
                )


def _size(count: float) -> str:
    return f"{count / 1e9:,.1f} GB"
