"""The code and values that a learner's functions reach."""

from dataclasses import replace
from typing import Any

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
