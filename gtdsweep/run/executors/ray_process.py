"""The scheduler, and any local Ray, run in a child process.

Ray reads its settings once in a process, takes over its signal handlers, prints to its output and ends it if
the cluster is lost. In a child it does none of that to the caller, and one signal stops all of it.
"""

import os
import secrets
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from gtdsweep.core.exceptions import RunError
from gtdsweep.core.processes.child import Child, ChildFailed
from gtdsweep.core.processes.machine import usable_cores
from gtdsweep.run.executors.addresses import check_cluster, explain
from gtdsweep.run.executors.packing import built_in_versions

if TYPE_CHECKING:
    from gtdsweep.run.executors.scheduler import Job, Report

Exchange = Callable[[list["Job"]], "Report"]

# Ray can wait for ever on a cluster that has gone. An exchange can take long, as it may carry a large model.
_START_SECONDS, _PATIENCE_SECONDS = 120, 600

_THREAD_LIMITS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")
ONE_THREAD = dict.fromkeys(_THREAD_LIMITS, "1")
_ANY_RAY = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_DEFAULT_PYTHON_VERSION_MATCH_LEVEL": "minor",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",  # under `uv run`, Ray would upload the working directory
    "RAY_AUTH_MODE": os.environ.get("RAY_AUTH_MODE", "token"),
}
_LOCAL_RAY = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on Linux too, this keeps every port on loopback
    "RAY_AUTH_MODE": "token",
}


class RayFailed(RunError):
    """Ray itself has failed, rather than a task."""


@contextmanager
def ray_process(address: str | None, cpus: int | None) -> Iterator[Exchange]:
    """Connect to the cluster at `address`, or start a local Ray if there is no address."""
    environment = os.environ | ONE_THREAD | _ANY_RAY
    if (cache := os.environ.get("GTDSWEEP_CACHE")) and not cache.startswith("~"):
        environment["GTDSWEEP_CACHE"] = str(Path(cache).absolute())  # workers start in another folder
    if address is None:
        environment |= _LOCAL_RAY | {"RAY_AUTH_TOKEN": secrets.token_hex(32)}
    else:
        check_cluster(address)

    def exchange(jobs: list["Job"], patience: int = _PATIENCE_SECONDS) -> "Report":
        child.send(jobs)
        try:
            answer = child.receive(patience)
        except ChildFailed as failure:
            answer = failure
        if isinstance(answer, ChildFailed):
            child.stop()
            raise RayFailed(explain(address, str(answer)) + _keep_logs(Path(folder)))
        if isinstance(answer, RunError):
            raise answer
        return answer

    with ExitStack() as stack:
        folder = stack.enter_context(_scratch_folder())
        child = Child("gtdsweep.run.executors.scheduler", environment | {"GTDSWEEP_SCRATCH": folder})
        stack.callback(child.stop)
        cores = min(cpus or usable_cores(), usable_cores())
        child.send((address, cores, ONE_THREAD if address else {}, built_in_versions()))
        exchange([], _START_SECONDS)
        yield exchange


def _scratch_folder() -> TemporaryDirectory[str]:
    """TMPDIR is not used, because it can be too long for the paths of Ray's sockets."""
    parent = Path(os.environ.get("RAY_TMPDIR") or "/tmp").absolute()
    try:
        return TemporaryDirectory(prefix="gtdsweep-", dir=parent, ignore_cleanup_errors=True)
    except OSError as error:
        raise RayFailed(
            f"Ray cannot write to {parent}: {error.strerror}. Set RAY_TMPDIR to another folder."
        ) from None


def _keep_logs(scratch: Path) -> str:
    """Move a local Ray's logs out of the folder that is about to be deleted, and say where they are."""
    kept = scratch.with_name(f"{scratch.name}-logs")
    try:
        (scratch / "session_latest" / "logs").rename(kept)
    except OSError:
        return ""
    kept.chmod(0o700)
    return f"\nRay's logs are kept in {kept}."
