"""What this machine lets gtdsweep use."""

import math
import os
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, suppress
from functools import cache
from pathlib import Path

from threadpoolctl import ThreadpoolController

from gtdsweep.core.exceptions import RunError

_ROOT = Path("/")


def refuse_windows() -> None:
    if sys.platform == "win32":
        raise RunError(
            "gtdsweep runs on Linux and macOS. On Windows, install it inside WSL: "
            "see https://learn.microsoft.com/windows/wsl/install."
        )


def usable_cores() -> int:
    """Count the cores that this process may run on, within any quota that a container or a batch job sets."""
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    quotas = _limits("cpu", ["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"])
    return min([allowed, *(math.ceil(quota / period) for quota, period in quotas)])


@cache
def usable_memory() -> int:
    """Return the bytes of this machine's memory, within any limit that a container or a batch job sets."""
    limits = _limits("memory", ["memory.max"], ["memory.limit_in_bytes"])
    return min([os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"), *(limit for (limit,) in limits)])


def spare_memory() -> int:
    """Return the bytes of `usable_memory` that this process does not have yet."""
    return max(0, usable_memory() - _own_bytes("VmRSS"))


def spare_address_space() -> float:
    """Return the bytes that `ulimit -v` and `ulimit -d` let this process add. Each process has its own."""
    if sys.platform != "linux":  # no other system enforces them
        return math.inf
    import resource

    limits = {"VmSize": resource.RLIMIT_AS, "VmData": resource.RLIMIT_DATA}
    caps = ((field, resource.getrlimit(kind)[0]) for field, kind in limits.items())
    spares = (max(0, cap - _own_bytes(field)) for field, cap in caps if cap != resource.RLIM_INFINITY)
    return min(spares, default=math.inf)


def _own_bytes(field: str) -> int:
    with suppress(OSError):  # only Linux has this file
        return 1024 * int((_ROOT / "proc/self/status").read_text().partition(f"\n{field}:")[2].split()[0])
    return 0


def one_thread() -> AbstractContextManager[object]:
    """Keep NumPy's BLAS to one thread, since it rounds differently for each number of threads."""
    return _thread_pools().limit(limits=1)


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()  # finding the libraries takes a thousand times as long as limiting them


def _limits(controller: str, files: list[str], first_version_files: list[str]) -> Iterator[list[int]]:
    """Yield the numbers in these files, for this process's cgroup and each one above it that sets a limit."""
    with suppress(OSError):  # only Linux has cgroups
        for line in (_ROOT / "proc/self/cgroup").read_text().splitlines():
            _, controllers, name = line.split(":", 2)
            if not controllers:
                mount, names = "sys/fs/cgroup", files
            elif controller in controllers.split(","):
                mount, names = f"sys/fs/cgroup/{controller}", first_version_files
            else:
                continue
            group = Path(name.lstrip("/"))
            for folder in (_ROOT / mount / each for each in (group, *group.parents)):
                with suppress(OSError):
                    words = " ".join((folder / file).read_text() for file in names).split()
                    if words[0] not in ("max", "-1"):
                        yield list(map(int, words))
