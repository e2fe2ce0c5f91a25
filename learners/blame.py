"""Errors that point at a line of a user's rule, and say how to fix it."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout

import numpy as np

from gtdsweep.core.exceptions import InputError
from gtdsweep.core.notices import notice_scope
from gtdsweep.core.user_code.blame import describe, prints_to_stderr
from gtdsweep.learners.learner import Learner

_ONE_CELL = "A rule sees one run, so a number has no axis, a vector has one, and a matrix has two."
_ANY_WIDTH = "A rule must work for any number of features, and is first tried with three."
# NumPy's words for the usual slips, and the fix for each.
_ADVICE = {
    "read-only": "Change nothing in place: return the new value, as in Update(direction, w=s.w + change).",
    "too many indices": _ONE_CELL,
    "index to scalar": _ONE_CELL,
    "out of bounds for array of dimension": _ONE_CELL,
    "could not be broadcast": _ANY_WIDTH,
    "out of bounds for axis": _ANY_WIDTH,
}


@contextmanager
def blame_rule(learner: Learner) -> Iterator[None]:
    """Run a block that calls a user's rule. Prints go to standard error, and an exit becomes an error."""
    if not learner.has_users_code:
        yield
        return
    try:
        with prints_to_stderr():
            yield
    except (Exception, SystemExit) as error:
        advice = "".join(f"\n{fix}" for words, fix in _ADVICE.items() if words in str(error))
        cause = describe_in_rule(error, learner)
        raise InputError(f"The rule of {learner.name} failed. {cause}{advice}") from error


@contextmanager
def quietly() -> Iterator[None]:
    """Hide what a rule prints and warns of, when it is called on inputs that its user never gave."""
    no_prints, no_warnings = redirect_stdout(io.StringIO()), warnings.catch_warnings(action="ignore")
    with prints_to_stderr(), no_prints, no_warnings, np.errstate(all="ignore"), notice_scope(quiet=True):
        yield


def describe_in_rule(error: BaseException, learner: Learner) -> str:
    """Return an exception in brief, with its line in the user's code or else the rule's first line."""
    rule = getattr(learner.rule, "func", learner.rule)  # of a functools.partial
    return describe(error, inside=rule if hasattr(rule, "__code__") else type(rule).__call__).strip()
