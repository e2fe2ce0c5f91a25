"""Errors that point at a line of a user's rule, and say how to fix it."""

from collections.abc import Iterator
from contextlib import contextmanager

from gtdsweep.core.exceptions import InputError
from gtdsweep.core.user_code.blame import describe, prints_to_stderr
from gtdsweep.learners.learner import Learner

_USE_DOT = "Values hold a row for each cell, so write an inner product as dot(a, b), not with @ or np.dot."
# NumPy's words for the usual slips, and the fix for each.
_ADVICE = {
    "read-only": "Change nothing in place: return the new value, as in Update(direction, w=s.w + change).",
    "truth value": "Values hold a row for each cell, so use np.where, np.minimum or np.maximum.",
    "Python scalars": "Values are arrays, so use NumPy's functions, such as np.sqrt, not math's or float().",
    "matmul": _USE_DOT,
    "not aligned": _USE_DOT,
    "could not be broadcast": f"{_USE_DOT} A rule must work for any number of features.",
}


class DependsOnBatch(InputError):
    """A rule gives a cell other results beside other cells, or in another run."""


class DependsOnEngine(InputError):
    """A rule would mean one thing on NumPy and another when compiled."""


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
        cause = describe(error, inside=_function(learner)).strip()
        raise InputError(f"The rule of {learner.name} failed. {cause}{advice}") from error


def first_line(learner: Learner) -> str:
    """Return the file and line where a rule starts."""
    code = getattr(_function(learner), "__code__", None)
    return f"{code.co_filename}, line {code.co_firstlineno}" if code else repr(learner.rule)


def _function(learner: Learner) -> object:
    rule = getattr(learner.rule, "func", learner.rule)  # of a functools.partial
    return rule if hasattr(rule, "__code__") else type(rule).__call__
