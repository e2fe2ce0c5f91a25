"""The failures that reach users as a message, with no traceback."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches


class InputError(ValueError):
    """Something that you gave is wrong, such as a key of a sweep file, an option or your own code.

    The message names the cause and the remedy. A command prints it with no traceback, and exits with 2.
    """


class RunError(RuntimeError):
    """The input was good, but the work could not be done, as when a disk is full or MLflow is down.

    The cells that were stored before it are kept. A command prints the message, and exits with 1.
    """


@contextmanager
def blame_place(place: str) -> Iterator[None]:
    """Start the message of any `InputError` in the block with where the input was given.

    An input that takes more memory than there is, though no estimate foresaw it, is refused too.
    """
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}") from error
    except MemoryError as error:
        raise InputError(f"{place}: {out_of_memory(error)}") from error


def out_of_memory(error: MemoryError) -> str:
    detail = f" ({error})" if str(error) else ""
    return f"There is not enough memory{detail}. Use fewer features or less data, or allow more memory."


def suggest(word: object, choices: Iterable[str]) -> str:
    """Return a sentence that suggests the closest name, or lists them all."""
    names = list(choices)
    if close := get_close_matches(str(word).lower(), names, n=1):
        return f"Did you mean {close[0]!r}?"
    return f"Choose from: {', '.join(names)}." if names else "There are none to choose from."
