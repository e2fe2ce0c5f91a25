"""A stored sweep whose scores a test makes up."""

import numpy as np
from support.sweeps import SMALL, resolved

from gtdsweep.analysis.stored import StoredSweep
from gtdsweep.results import Results
from gtdsweep.store.record import Record


def with_scores(folder, *problems, **changes):
    """Each problem maps the labels to a tuning score, and to five held-out scores or None."""
    keys = {
        "envs": {"name": "random-walk", "left_reward": list(range(len(problems)))},
        "learners": [{"name": "td", "label": label, "alpha": 1 + i} for i, label in enumerate(problems[0])],
        "grid": None,
        "seeds": 5,
    }
    sweep = resolved(SMALL | keys | changes)
    record = Record(folder, sweep.name)
    record.save_sweep(sweep)
    record.save_outcome([], finished=True)
    scores = (each for problem in problems for each in problem.values())
    for group, (tuning, held_out) in zip(sweep.groups, scores, strict=True):
        for shelf, seeds, values in (
            ("cells", sweep.seeds, [tuning] * 5),
            ("curves", sweep.holdout_seeds, held_out),
        ):
            if values is not None:
                final = np.array(values, dtype=float)
                rows = {"seed": np.array(seeds), "diverged_at": np.isinf(final) * 20}
                rows |= dict.fromkeys(sweep.score_columns, final)
                rows["rmspbe_curve"] = np.tile(final[:, None], len(group.problem.checkpoints))
                record.append(shelf, group, group.configurations.values(np.zeros(5, dtype=int)) | rows)
    return Results(StoredSweep(record))
