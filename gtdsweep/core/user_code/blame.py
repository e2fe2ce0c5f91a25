"""Running a user's code so that it cannot take over the program, and saying where it went wrong."""

import os
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from functools import cache
from pathlib import Path

from gtdsweep.core.exceptions import InputError
from gtdsweep.core.user_code.inspection.libraries import STABLE, is_installed

_OUR_PACKAGES = ("gtdsweep", "gtdsweep.envs", "gtdsweep.learners")  # in a clone, each has its own folder
_EXIT_ADVICE = (
    "The code tried to end the program, as sys.exit and a failed parse_args do. "
    "Remove that call, or put it under `if __name__ == '__main__':`."
)


@contextmanager
def blame_user(activity: str, inside: object = None) -> Iterator[None]:
    """Run a block that calls a user's code.

    What it prints goes to standard error. An exception or `sys.exit` becomes an `InputError` that names
    the user's file and line, or failing that the first line of the function `inside`.
    """
    try:
        with prints_to_stderr():
            yield
    except (Exception, SystemExit) as error:
        raise InputError(f"{activity} failed. {describe(error, inside)}") from error


@contextmanager
def prints_to_stderr() -> Iterator[None]:
    """Keep standard output for tables. The descriptor moves too, for C libraries and child processes."""
    sys.stdout.flush()
    original, kept = sys.stdout, os.dup(1)
    os.dup2(2, 1)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        original.flush()
        os.dup2(kept, 1)
        os.close(kept)


@contextmanager
def replaced(owner: object, name: str, value: object) -> Iterator[None]:
    """As `unittest.mock.patch.object` does, which is slow to import."""
    original = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, original)


def describe(error: BaseException, inside: object = None) -> str:
    """Return an exception in brief, with the last line of the user's own code that led to it.

    If there is no such line, the place is the first line of the function `inside`.
    """
    if isinstance(error, SyntaxError):
        return f"{error.filename}, line {error.lineno}: SyntaxError: {error.msg}"
    code = getattr(inside, "__code__", None)
    lines = [(code.co_filename, code.co_firstlineno)] if code else []
    frames = traceback.extract_tb(error.__traceback__)
    # A dataclass's generated __init__ has the same file name as the code of `python -c`.
    lines += [(at.filename, at.lineno) for at in frames if (at.filename, at.name) != ("<string>", "__init__")]
    place = next((f"{file}, line {line}: " for file, line in reversed(lines) if is_users_file(file)), "")
    if isinstance(error, SystemExit):
        return f"{place}SystemExit({error.code!r}). {_EXIT_ADVICE}"
    if isinstance(error, InputError):
        return f"{place}{error}"
    return place + (_missing_module(error) or f"{type(error).__name__}: {error}")


def users_place() -> str:
    """Return the line of the user's code that is running, to start a message with."""
    places = ((frame.f_code.co_filename, line) for frame, line in traceback.walk_stack(None))
    return next((f"{file}, line {line}: " for file, line in places if is_users_file(file)), "")


def _missing_module(error: BaseException | None) -> str | None:
    """Libraries wrap this error in others, whose words may hide which module is missing, and for whom."""
    outer = error
    while error and not (isinstance(error, ModuleNotFoundError) and error.name):
        error = error.__cause__
    if not isinstance(error, ModuleNotFoundError):
        return None
    needs = ""
    for frame, _ in traceback.walk_tb(error.__traceback__):
        if (package := str(frame.f_globals.get("__name__")).partition(".")[0]) not in STABLE:
            needs = f"The package {package} needs it. " if is_installed(frame.f_code.co_filename) else ""
        elif frame.f_code.co_name == "import_module":  # the name was given, as in Gymnasium's `package:id`
            needs = ""
    fix = str(outer) if "pip install" in str(outer) else "Install the package that provides it."
    return f"ModuleNotFoundError: {error}. {needs}{fix}"


@cache
def is_users_file(filename: str) -> bool:
    """Whether code is neither ours, Python's nor an installed library's. A notebook's cell is the user's."""
    is_compiled_in = filename.startswith("<frozen") or filename.endswith((".pyx", ".pxi", ".pxd"))
    ours = (folder for name in _OUR_PACKAGES for folder in getattr(sys.modules.get(name), "__path__", ()))
    return not (is_compiled_in or is_installed(filename) or any(map(Path(filename).is_relative_to, ours)))
