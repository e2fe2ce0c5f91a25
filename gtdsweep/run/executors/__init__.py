"""Where tasks run. This file imports nothing heavy, because Ray's own process has to load it."""

import errno
from collections.abc import Hashable, Iterator
from typing import TYPE_CHECKING, Protocol, TypeAlias, TypeVar

from gtdsweep.core.user_code.blame import describe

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


class TaskLost(str):
    """The task was lost through no fault of its own, as when its node went away."""


class OutOfMemory(TaskLost):
    """The task ran out of memory, or its worker died as one does that the kernel kills for memory."""


def in_words(error: BaseException, preface: str = "") -> str:
    """A lack of memory counts even if a user's code or a library has raised another error for it."""
    cause: BaseException | None = error
    while cause and not (isinstance(cause, MemoryError) or getattr(cause, "errno", None) == errno.ENOMEM):
        cause = cause.__cause__
    if cause:
        return OutOfMemory(f"It ran out of memory ({describe(cause).removesuffix(': ')}).")
    return preface + describe(error)
