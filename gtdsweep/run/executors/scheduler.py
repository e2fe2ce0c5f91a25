"""The Ray side of the executor. It handles tasks as bytes, so its own process imports little besides Ray."""

import os
import shutil
import threading
import time
from collections.abc import Callable
from typing import Any

import ray

from gtdsweep.core.exceptions import RunError
from gtdsweep.core.processes.child import ChildFailed, Parent
from gtdsweep.run.executors import OutOfMemory, TaskLost
from gtdsweep.run.executors.private_ray import start_local_ray
from gtdsweep.version import NUMERICS, VERSION

# A job is a task's number, the cores to reserve for it and its pickle, with the digest and pickle of each
# shared part that has changed.
Job = tuple[int, int, bytes, dict[str, tuple[str, bytes]]]
# A report has the finished tasks' numbers and outcomes, and then the counts of nodes and cores.
Report = tuple[list[tuple[int, bytes | str]], int, int]

_WAIT_SECONDS = 1.0
_SAME_EVERYWHERE = "Install the same gtdsweep and NumPy on every node."


class Scheduler:
    def __init__(self, worker_environment: dict[str, str], built_ins: dict[str, int | str]) -> None:
        runtime_env = {"env_vars": worker_environment} if worker_environment else {}
        # If Ray retries a task at all, it retries one that its memory monitor kills for ever.
        self._work = ray.remote(max_retries=0, runtime_env=runtime_env)(_guarded_work(built_ins))
        self._shared: dict[str, tuple[str, ray.ObjectRef]] = {}
        self._running: dict[ray.ObjectRef, int] = {}
        self._count_cores()

    def exchange(self, jobs: list[Job]) -> Report:
        """Start these jobs, and wait up to a second for any to finish."""
        for number, cores, task, changes in jobs:
            self._shared |= {part: (digest, ray.put(data)) for part, (digest, data) in changes.items()}
            work = self._work.options(num_cpus=min(cores, self._most_cores)) if cores > 1 else self._work
            self._running[work.remote(task, self._shared)] = number
        ready: list[ray.ObjectRef] = []
        if running := list(self._running):
            ray.wait(running, timeout=_WAIT_SECONDS)
            ready, _ = ray.wait(running, num_returns=len(running), timeout=0)
        if time.monotonic() - self._counted_at > _WAIT_SECONDS:
            self._count_cores()
        return [(self._running.pop(ref), _outcome(ref)) for ref in ready], *self._size

    def close(self) -> None:
        for ref in self._running:
            ray.cancel(ref, force=True)

    def _count_cores(self) -> None:
        cores = [int(node["Resources"].get("CPU", 0)) for node in ray.nodes() if node["Alive"]]
        self._size, self._counted_at = (len(cores), sum(cores)), time.monotonic()
        self._most_cores = max([1, *cores])


def _outcome(ref: ray.ObjectRef) -> bytes | str:
    try:
        refusal, outcome = ray.get(ref)
    except ray.exceptions.OutOfMemoryError:
        return OutOfMemory(
            "Ray's memory monitor killed its worker, because the node was almost out of memory."
        )
    except ray.exceptions.WorkerCrashedError:
        return OutOfMemory(
            "Its worker died. It may have crashed, or the system may have killed it for memory."
        )
    except MemoryError:
        return OutOfMemory("It ran out of memory.")
    except ray.exceptions.RayError as error:
        words = f"{type(error).__name__}: {str(error).strip().splitlines()[-1]}"
        return words if isinstance(error, ray.exceptions.RayTaskError) else TaskLost(words)
    if refusal:
        raise RunError(refusal)
    return outcome


def _guarded_work(built_ins: dict[str, int | str]) -> Callable[..., tuple[str, bytes]]:
    """Return the function that workers run. It returns a refusal, which is usually empty, and the outcome.

    A nested function travels by value, so it runs even on a node that has another gtdsweep, or none.
    """

    def refusal(found: str, wanted: str) -> tuple[str, bytes]:
        node = f"{os.uname().nodename} ({ray.util.get_node_ip_address()})"
        return f"The node {node} has {found}, but this sweep needs {wanted}. {_SAME_EVERYWHERE}", b""

    def cells(task: bytes, shared: dict[str, Any]) -> tuple[str, bytes]:
        try:
            from gtdsweep import version

            found = f"gtdsweep {version.VERSION} (numerics {version.NUMERICS})"
        except ImportError:
            found = "no gtdsweep"
        if found != (wanted := f"gtdsweep {VERSION} (numerics {NUMERICS})"):
            return refusal(found, wanted)
        from gtdsweep.run.executors.packing import built_in_versions, run_packed

        here = built_in_versions()
        for name, number in built_ins.items():
            if here.get(name) != number:
                found = f"version {here[name]} of the {name}" if name in here else f"no {name}"
                return refusal(found, f"version {number}")
        return "", run_packed(task, shared, ray.get)

    return cells


def main() -> None:
    folder = os.environ["GTDSWEEP_SCRATCH"]
    os.chdir(folder)  # workers import from the working directory, where a user's files could hide modules
    parent = Parent(clean_up=lambda: shutil.rmtree(folder, ignore_errors=True))
    address, cpus, worker_environment, built_ins = parent.receive()
    try:
        if address:
            ray.init(address, log_to_driver=False)
        else:
            start_local_ray(cpus, folder)
        scheduler = Scheduler(worker_environment, built_ins)
        while True:
            parent.send(scheduler.exchange(parent.receive()))
    except RunError as error:
        parent.send(error)
    except Exception as error:
        parent.send(ChildFailed(f"{type(error).__name__}: {error} {error.__cause__ or ''}".strip()))
    threading.Event().wait()  # the parent ends the group, which is quicker than Ray's own shutdown


if __name__ == "__main__":
    main()
