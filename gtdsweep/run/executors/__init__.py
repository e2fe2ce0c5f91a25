"""Where tasks run. This file imports nothing heavy, because Ray's own process has to load it."""

from collections.abc import Hashable, Iterator
from typing import TYPE_CHECKING, Protocol, TypeAlias, TypeVar

if TYPE_CHECKING:
    from gtdsweep.core.columns import Rows
    from gtdsweep.worker.task import Job

Tag = TypeVar("Tag", bound=Hashable)
Work = TypeVar("Work", bound="Job")

Outcome: TypeAlias = "Rows | str"  # a task's rows, or its error in words


class Executor(Protocol):
    """A context manager makes an executor, and leaves no process behind."""

    cpus: int

    def run(self, tasks: Iterator[tuple[Tag, Work]]) -> Iterator[list[tuple[Tag, Work, Outcome]]]:
        """Draw tasks lazily and yield them as they finish. An empty list marks a second with no news.

        A task that runs out of memory comes back in pieces, each with its tag.
        """
        ...
