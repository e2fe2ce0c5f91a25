"""Which learners need the action probabilities π and μ."""

import io
from contextlib import redirect_stdout
from weakref import WeakKeyDictionary

import numpy as np

from gtdsweep.core.exceptions import InputError
from gtdsweep.core.user_code.blame import prints_to_stderr
from gtdsweep.learners.learner import Learner
from gtdsweep.learners.rule import ReadsProbability

_known: WeakKeyDictionary[Learner, bool] = WeakKeyDictionary()


def needs_probabilities(learner: Learner) -> bool:
    """Return whether the rule fails without them.

    No other rule is given them, so one that looks for a `mu` of its own, with `getattr` say, finds no other.
    """
    if learner not in _known:
        _known[learner] = not learner.own_engine and _fails_without(learner)
    return _known[learner]


def forget_needs(learner: Learner) -> None:
    """Have the rule tried again, since something that it calls has changed."""
    _known.pop(learner, None)


def lacking_probabilities(learner: Learner, cause: str, remedy: str) -> InputError:
    return InputError(
        f"{learner.name} needs the probabilities π and μ of each action taken, but {cause}. "
        f"{remedy}, or use a learner that needs only their ratio ρ, such as vtrace."
    )


def _fails_without(learner: Learner) -> bool:
    numbers = ("reward", "gamma", "rho", "second_rho", "continues", "k")
    zeros = {"terminated", "truncated", "age"} - learner.own_names
    sample = dict.fromkeys(numbers, np.float64(1)) | dict.fromkeys(zeros, np.float64(0))
    vectors = dict.fromkeys(("phi", "next_phi", "difference", "second_next_phi"), np.ones(3))
    parameters = {each.name: np.full((1, 1), each.example) for each in learner.all_parameters}
    state = {each.name: learner.initial(each, parameters, np.ones(3)) for each in learner.all_variables}
    try:
        with np.errstate(all="ignore"), prints_to_stderr(), redirect_stdout(io.StringIO()):
            learner.advance(sample | vectors, parameters, state)
    except (Exception, SystemExit) as error:  # the rehearsal reports any other fault
        return isinstance(error, ReadsProbability)
    return False
