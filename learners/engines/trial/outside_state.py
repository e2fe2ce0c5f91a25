"""Refusing a rule that remembers anything outside its variables, or reads a clock or random numbers."""

from weakref import WeakKeyDictionary

from gtdsweep.core.user_code.inspection.hazards import Risk
from gtdsweep.learners.blame import DependsOnBatch, first_line
from gtdsweep.learners.learner import Learner
from gtdsweep.learners.reach import LearnerReach

_ADVICE = (
    "A rule is called once when it is compiled, and otherwise once a step for a whole batch of cells. "
    "Count steps with s.k, keep what must be remembered in a Scalar or Vector variable, "
    "keep a result that never changes with functools.cache, and draw any random numbers outside the rule."
)
# A flag that one trial has set would not change in the next, so the state that was refused is remembered.
_refused: WeakKeyDictionary[Learner, tuple[str, str, str]] = WeakKeyDictionary()


def refuse_known_state(learner: Learner, reach: LearnerReach) -> None:
    """Raise, without calling the rule, if it plainly has outside state or has already been found to."""
    if learner in _refused and _refused[learner][0] == reach.digest:
        raise _refusal(learner, *_refused[learner][1:])
    for hazard in reach.hazards:
        if hazard.risk is Risk.VARIES:
            raise _refusal(learner, hazard.place, f"{hazard.name} {hazard.risk.value}")


def refuse_changes(learner: Learner, before: LearnerReach) -> None:
    """Raise if calling the rule has changed anything that it reaches."""
    after = LearnerReach(learner)
    if after.entries == before.entries:
        return
    old = set(before.entries)
    changed = [route for route, text in after.entries if (route, text) not in old]
    # The longest route among the first changes names the value itself, and not the object that holds it.
    places = before.places | before.written
    names = [name for route in sorted(changed[:3], key=len) for name in route if name in places]
    name = names[-1] if names else "a value"
    place, fault = places.get(name, ""), f"{name} changes when the rule runs"
    _refused[learner] = after.digest, place, fault
    raise _refusal(learner, place, fault)


def _refusal(learner: Learner, place: str, fault: str) -> DependsOnBatch:
    return DependsOnBatch(
        f"The rule of {learner.name} depends on outside state, so it changes with the cells beside it and "
        f"with the engine. {place or first_line(learner)}: {fault}.\n{_ADVICE}"
    )
