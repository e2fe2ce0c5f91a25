"""Tasks run on Ray: a local one, a cluster's, or the one that the caller has started."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from contextvars import ContextVar

from gtdsweep.core.notices import notify, warn
from gtdsweep.core.processes.interrupts import Interruptible
from gtdsweep.run.executors.executor import Attempt, Executor, Outcome
from gtdsweep.run.executors.inline import InlineExecutor
from gtdsweep.run.executors.packing import Packer, built_in_versions, unpack_outcome
from gtdsweep.run.executors.ray_process import ONE_THREAD, Exchange, RayFailed, ray_process

_TASKS_PER_CORE = 4  # in flight, so that no worker waits while the driver writes

_Kept = dict[tuple[str | None, int | None], tuple[Exchange, ExitStack]]  # by address and cores
_kept: ContextVar[_Kept | None] = ContextVar("kept", default=None)


@contextmanager
def one_ray() -> Iterator[None]:
    """Let several sweeps share one Ray, as in `with gtdsweep.one_ray():`.

    Each `submit` otherwise starts Ray and stops it, which takes a few seconds. Inside the block, sweeps
    reuse the Ray that the first of them starts, and its workers. It stops when the block ends.
    """
    token = _kept.set(kept := _Kept())
    try:
        yield
    finally:
        _kept.reset(token)
        for _, stack in kept.values():
            stack.close()


@contextmanager
def ray_executor(address: str | None, cpus: int | None) -> Iterator[Executor]:
    """If a local Ray cannot start, as on a very slow disk, this warns and gives the inline executor."""
    with ExitStack() as stack:
        executor: Executor
        try:
            executor = RayExecutor(_connect(address, cpus, stack), cpus)
        except RayFailed as failure:
            if address:
                raise
            warn(f"Ray did not start, so the sweep runs in this process, on one core.\n{failure}")
            executor = InlineExecutor()
        yield executor


def _connect(address: str | None, cpus: int | None, stack: ExitStack) -> Exchange:
    if address is None and "ray" in sys.modules and sys.modules["ray"].is_initialized():
        from gtdsweep.run.executors.scheduler import Scheduler

        return stack.enter_context(closing(Scheduler(ONE_THREAD, built_in_versions()))).exchange
    return stack.enter_context(_shared_process(address, cpus))


@contextmanager
def _shared_process(address: str | None, cpus: int | None) -> Iterator[Exchange]:
    """A sweep that is interrupted may leave tasks running, so its Ray is not passed on."""
    kept = _kept.get()
    exchange, stack = (kept or {}).pop((address, cpus), (None, ExitStack()))
    with stack:
        if not (exchange and _answers(exchange)):
            stack.close()
            exchange = stack.enter_context(ray_process(address, cpus))
        yield exchange
        if kept is not None:
            kept[address, cpus] = exchange, stack.pop_all()


def _answers(exchange: Exchange) -> bool:
    with suppress(RayFailed, OSError):
        return bool(exchange([]))
    return False


class RayExecutor(Executor):
    def __init__(self, exchange: Exchange, limit: int | None) -> None:
        self._exchange, self._limit = exchange, limit
        self._packer = Packer()
        self._size = (0, 0)
        self._resize(*exchange([])[1:])

    def exchange(self, fresh: dict[int, Attempt]) -> list[tuple[int, Outcome]]:
        jobs = [(key, each.cores, *self._packer.pack(each.job)) for key, each in fresh.items()]
        with Interruptible():
            finished, nodes, cores = self._exchange(jobs)
        self._resize(nodes, cores)
        return [(key, unpack_outcome(outcome)) for key, outcome in finished]

    def _resize(self, nodes: int, cores: int) -> None:
        if (nodes, cores) == self._size:
            return
        self._size = nodes, cores
        self.cpus = max(1, min(cores, self._limit or cores))
        is_limited = self.cpus < cores
        self.window = self.cpus if is_limited else _TASKS_PER_CORE * self.cpus
        remark = f"; using {self.cpus}" if is_limited else "" if cores else "; waiting for workers"
        notify(f"Ray: {_count(nodes, 'node')}, {_count(cores, 'core')}{remark}.")


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
