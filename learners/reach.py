"""The code and values that a learner's functions reach, which must never change as they run."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from gtdsweep.core.exceptions import InputError
from gtdsweep.core.user_code.inspection.hazards import Risk
from gtdsweep.core.user_code.inspection.reach import Reach, Route
from gtdsweep.learners.learner import Learner


class LearnerReach(Reach):
    def __init__(self, learner: Learner) -> None:
        super().__init__(learner.rule, (learner.rule, learner.prox, learner.scheme.move, learner.own_engine))

    def _add_instance(self, route: Route, value: Any) -> None:
        if isinstance(value, Learner):
            self._add(route, vars(replace(value)))  # a copy has no cached properties
        else:
            super()._add_instance(route, value)


class OutsideState(InputError):
    """A rule remembers something outside its variables, or reads a clock or random numbers."""


@contextmanager
def refusing_outside_state(learner: Learner) -> Iterator[bool]:
    """Run a block that calls a rule, and raise if anything that the rule reaches has changed by its end.

    It yields whether the rule may have effects beyond this program, such as writing a file.
    """
    if learner.own_engine or not learner.has_users_code:
        yield False
        return
    before = LearnerReach(learner)
    # A flag that one call has set would not change in the next, so the learner keeps what it was refused for.
    refusals = vars(learner).setdefault("_refusals", {})
    if before.digest in refusals:
        raise _refusal(learner, refusals[before.digest])
    for hazard in before.hazards:
        if hazard.risk is Risk.VARIES:
            raise _refusal(learner, f"{hazard.place}: {hazard.name} {hazard.risk.value}")
    try:
        yield bool(before.hazards)
    finally:  # outside state would be the cause of any other fault
        if (after := LearnerReach(learner)).entries != before.entries:
            refusals[after.digest] = _change(before, after)
            raise _refusal(learner, refusals[after.digest])


def _change(before: Reach, after: Reach) -> str:
    old = set(before.entries)
    changed = [route for route, text in after.entries if (route, text) not in old]
    # The longest route among the first changes names the value itself, and not the object that holds it.
    places = before.places | before.written
    names = [name for route in sorted(changed[:3], key=len) for name in route if name in places]
    return f"{places[names[-1]]}: {names[-1]} changes as it runs" if names else "A value changes as it runs"


def _refusal(learner: Learner, fault: str) -> OutsideState:
    return OutsideState(
        f"The rule of {learner.name} depends on outside state, so its results would depend on the other "
        f"cells and on the engine. {fault.removeprefix(': ')}.\n"
        "Count steps with s.k, keep what must be remembered in a Scalar or Vector variable, "
        "keep a result that never changes with functools.cache, and draw any random numbers outside the rule."
    )
