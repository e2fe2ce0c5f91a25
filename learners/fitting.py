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
    """Return the weights that one configuration reports after all of `data`. θ₀ is 0 by default."""
    learner = find_learner(learner)[0]
    if not isinstance(data, Transitions):
        raise InputError(f"data must be a gtdsweep.Transitions, not {type(data).__name__}.")
    cell, features = single_cell(learner, with_constants(learner, parameters, [data])), data.features.shape[1]
    start = first_weights(theta0, features)
    prepared = prepare(learner, engine)
    prepared.notify_if_slow()
    batch = prepared.start(cell, start, sparse=data.is_sparse)
    for chunk in data.chunks():
        batch.feed(chunk)
        batch.learn(0, len(chunk))
    with notice_scope():
        return np.array(batch.advance(0, 0)[0])
