"""Running one configuration of a learner on given samples."""

import numpy as np

from gtdsweep.core.exceptions import InputError
from gtdsweep.core.notices import notice_scope
from gtdsweep.core.processes.interrupts import interruptible
from gtdsweep.core.transitions import Transitions
from gtdsweep.learners.catalogue import find_learner
from gtdsweep.learners.configuration import first_weights, single_cell, with_constants
from gtdsweep.learners.learner import Learner
from gtdsweep.learners.prepared import prepare


@interruptible
def fit(
    learner: str | Learner,
    data: Transitions,
    *,
    theta0: object = None,
    engine: str = "auto",
    **parameters: float | str,
) -> np.ndarray:
    """Run one configuration of a learner on the given steps.

    Args:
        learner: A built-in's name, a `Learner`, or a reference such as `./my_rule.py:MY_TDRC`.
        data: The steps to learn from, in order.
        theta0: The first weights, which are 0 by default.
        engine: `auto` compiles the rule if it can, and `numpy` never does.
        **parameters: The learner's parameters, as in `alpha=0.1, lambda_=0.5`.

    Returns:
        The weights that the learner reports after the last step. If it diverges, they may be NaN.
    """
    learner = find_learner(learner)[0]
    if not isinstance(data, Transitions):
        raise InputError(f"data must be a gtdsweep.Transitions, not {type(data).__name__}.")
    cell, features = single_cell(learner, with_constants(learner, parameters, [data])), data.features.shape[1]
    start = first_weights(theta0, features)
    prepared = prepare(learner, engine)
    prepared.check_samples(data)
    with notice_scope(), prepared.guarded():
        prepared.notify_if_slow()
        batch = prepared.start(cell, start, sparse=data.is_sparse)
        for chunk in data.chunks():
            batch.feed(chunk)
            batch.learn(0, len(chunk))
        return np.array(batch.advance(0, 0)[0])
