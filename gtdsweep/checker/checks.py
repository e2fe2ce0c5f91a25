"""Trying a learner for the mistakes that a sweep's scores would hide."""

import numpy as np
import pandas as pd

from gtdsweep.checker import consistency, learning
from gtdsweep.checker.subject import Subject, Verdict
from gtdsweep.core.notices import notice_scope
from gtdsweep.core.processes.interrupts import interruptible
from gtdsweep.core.spelling import canonical_name
from gtdsweep.learners import Learner
from gtdsweep.learners.blame import DependsOnBatch, DependsOnEngine
from gtdsweep.learners.catalogue import find_learner
from gtdsweep.learners.configuration import single_cell
from gtdsweep.learners.optimizer import under_scheme
from gtdsweep.learners.prepared import prepare
from gtdsweep.tables.html import for_notebook

_CHECKS = {
    "engines": consistency.engines_agree,
    "batching": consistency.batching_changes_nothing,
    "episodes": consistency.episodes_are_separate,
    "true values": learning.finds_true_values,
    "fixed point": learning.approaches_fixed_point,
    "Baird's star": learning.converges_on_the_star,
}


class _Verdicts(pd.DataFrame):
    """In a notebook, pandas would cut each detail off after 50 characters."""

    def _repr_html_(self) -> str:
        return for_notebook(self)


@interruptible
def check(learner: str | Learner, /, **parameters: float | str) -> pd.DataFrame:
    """Return a row for each check of a learner, which is given as an object, a name or a reference.

    The columns are `check`, `result` (pass, fail, warn or skip) and `detail`. If the learner's code fails,
    this raises an `InputError`.
    """
    learner = find_learner(learner)[0]
    given = {canonical_name(name): value for name, value in parameters.items()}
    examples = {parameter.name: parameter.shown(parameter.example) for parameter in learner.all_parameters}
    try:
        stepping, cell = under_scheme(learner, single_cell(learner, examples | given))
        prepared = prepare(stepping)
    except (DependsOnEngine, DependsOnBatch) as refusal:
        verdicts = dict.fromkeys(
            _CHECKS, Verdict("skip", "The rule cannot run until the failed check is put right.")
        )
        failed = "engines" if isinstance(refusal, DependsOnEngine) else "batching"
        verdicts[failed] = Verdict("fail", " ".join(str(refusal).splitlines()))
    else:
        subject = Subject(prepared, {name: float(values[0]) for name, values in cell.items()}, set(given))
        with np.errstate(all="ignore"), notice_scope(quiet=True):  # they would be about made-up samples
            verdicts = {name: judge(subject) for name, judge in _CHECKS.items()}
    rows = [(name, *verdict) for name, verdict in verdicts.items()]
    return _Verdicts(rows, columns=["check", "result", "detail"])
