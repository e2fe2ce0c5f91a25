"""Progress on standard error: a bar on a terminal, and a line now and then in a log."""

import time
from collections.abc import Iterable, Iterator
from datetime import timedelta
from types import TracebackType
from typing import Self, TypeVar

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

from gtdsweep.core.notices import notify

_LOG_SECONDS = 10.0

Thing = TypeVar("Thing")


class Bar:
    """Time left follows the estimated `work`, as the things counted can differ in cost a thousandfold."""

    def __init__(self, title: str, count: int, work: float) -> None:
        self._title, self._count, self._work = title, count, work
        self._done, self._work_done = 0, 0.0
        self._first: tuple[float, float] | None = None
        self._started = self._logged = time.monotonic()
        console = Console(stderr=True)
        self._is_terminal = console.is_terminal
        text = TextColumn("{task.description}", markup=False)
        self._bar = Progress(BarColumn(20), text, console=console, transient=True, redirect_stdout=False)
        self._task = self._bar.add_task(self._line(), total=work)

    def __enter__(self) -> Self:
        if self._is_terminal:
            self._bar.start()
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        if self._is_terminal:
            self._bar.stop()
        notify(self._line(f"in {time.monotonic() - self._started:.1f} s"))

    def add(self, count: int, work: float) -> None:
        self._done, self._work_done = self._done + count, self._work_done + work
        now = time.monotonic()
        # The first result has waited for loading and compiling, so the pace is taken from there.
        self._first = self._first or (now, self._work_done)
        seconds, work = now - self._first[0], self._work_done - self._first[1]
        left = timedelta(seconds=round(seconds / (work or 1) * max(0, self._work - self._work_done)))
        line = self._line(f"{left} left" if seconds > 1 else "starting")
        self._bar.update(self._task, completed=self._work_done, description=line)
        if not self._is_terminal and now - self._logged > _LOG_SECONDS:
            self._logged = now
            notify(line)

    def track(self, things: Iterable[Thing]) -> Iterator[Thing]:
        """Count each as one piece of work, once it has been dealt with."""
        for thing in things:
            yield thing
            self.add(1, 1)

    def go_back(self, count: int) -> None:
        self._done, self._work_done, self._first = count, count, None

    def _counts(self) -> str:
        return f"{self._done:,} of {self._count:,} done"

    def _line(self, timing: str = "starting") -> str:
        rate = self._done / max(time.monotonic() - self._started, 1e-9)
        return f"{self._title}: {self._counts()}, {rate:,.0f}/s, {timing}"
