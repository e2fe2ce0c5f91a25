"""Where tasks run."""

from collections.abc import Iterator
from typing import Protocol, TypeVar

from gtdsweep.worker.task import Rows, Task

Tag = TypeVar("Tag")

Outcome = Rows | str  # a task's rows, or its error in words


class Executor(Protocol):
    """Made by a context manager, which leaves no process behind."""

    cpus: int

    def run(self, tasks: Iterator[tuple[Tag, Task]]) -> Iterator[list[tuple[Tag, Task, Outcome]]]:
        """Tasks as they finish, drawn lazily. A list is empty when a second passes with nothing to report."""
        ...
