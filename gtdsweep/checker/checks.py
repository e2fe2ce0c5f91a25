"""Trying a learner for the mistakes that a sweep's scores would hide."""

import numpy as np
import pandas as pd

from gtdsweep.checker import consistency, learning
from gtdsweep.checker.subject import Subject, Verdict
from gtdsweep.core.notices import notice_scope
from gtdsweep.core.processes.interrupts import interruptible
from gtdsweep.core.spelling import canonical_name
from gtdsweep.learners import Learner
from gtdsweep.learners.catalogue import find_learner
from gtdsweep.learners.configuration import single_cell
from gtdsweep.learners.optimizer import under_scheme
from gtdsweep.learners.prepared import prepare
from gtdsweep.learners.reach import OutsideState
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
    """Test a learner for the mistakes that a sweep's scores would hide.

    | Check | It fails if | The usual cause |
    |---|---|---|
    | `engines` | NumPy and the compiled loop differ by more than rounding | A rule that magnifies rounding |
    | `batching` | A cell depends on the other cells, or on how the samples are cut | Outside state |
    | `episodes` | Weights are not finite after an episode, or a trace survives it | No `episodic=True` |
    | `true values` | Over a tenth of the RMSVE is left on a tabular walk | A wrong sign, or no γ or ρ |
    | `fixed point` | On two states, θ ends no nearer to TD's fixed point than it began | Divergence |
    | `Baird's star` | No step size keeps the RMSPBE under a quarter of its first value | A wrong correction |

    The learner's `claims` set the standard. `true values` is off-policy unless the claim is
    `"on-policy only"`. Not converging on the star fails a `"convergent off-policy"` learner, is a warning
    for one with no claim, and is otherwise skipped. A `variant` keeps its claim, unless it has another rule.

    The first three checks use α = 0.02 and λ = 0.8. The last three try α from 2⁻¹⁰ to 1, with η = 0. Other
    parameters take their default, or some value in range. The star always tries every α, with λ = 0, and only
    warns if parameters that you set make it slow. Its rewards move the solution away from 0, so a `Vector`
    cannot pass by starting there. A rule that is biased by design can fail `true values`, and one that
    spreads credit to inactive features by design can fail `episodes`.

    `gtdsweep check` exits with 1 if a check fails, and with 2 if the learner's code raises an error.

    Args:
        learner: A built-in's name, a `Learner`, or a reference such as `./my_rule.py:MY_TDRC`.
        **parameters: Values to hold fixed. The checks choose the others.

    Returns:
        A row for each check, with the columns `check`, `result` (pass, fail, warn or skip) and `detail`.

    Raises:
        InputError: If the learner's code fails.
    """
    learner = find_learner(learner)[0]
    given = {canonical_name(name): value for name, value in parameters.items()}
    examples = {parameter.name: parameter.shown(parameter.example) for parameter in learner.all_parameters}
    try:
        stepping, cell = under_scheme(learner, single_cell(learner, examples | given))
        prepared = prepare(stepping)
    except OutsideState as refusal:
        verdicts = dict.fromkeys(
            _CHECKS, Verdict("skip", "The rule cannot run until the failed check is put right.")
        )
        verdicts["batching"] = Verdict("fail", " ".join(str(refusal).splitlines()))
    else:
        subject = Subject(prepared, {name: float(values[0]) for name, values in cell.items()}, set(given))
        with np.errstate(all="ignore"), notice_scope(quiet=True):  # they would be about made-up samples
            verdicts = {name: judge(subject) for name, judge in _CHECKS.items()}
    rows = [(name, *verdict) for name, verdict in verdicts.items()]
    return _Verdicts(rows, columns=["check", "result", "detail"])
