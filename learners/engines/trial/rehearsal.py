"""A few steps of a rule on made-up samples, so that a mistake in it shows before any real work."""

import io
import warnings
from contextlib import redirect_stdout, suppress
from weakref import WeakKeyDictionary

import numpy as np

from gtdsweep.core.exceptions import InputError
from gtdsweep.core.notices import warn
from gtdsweep.core.user_code.blame import prints_to_stderr
from gtdsweep.learners.engines.trial.compiling import refuse_other_meaning
from gtdsweep.learners.engines.trial.mixing import may_branch, refuse_mixed_results, refuse_mixing_paths
from gtdsweep.learners.engines.trial.outside_state import refuse_changes, refuse_known_state
from gtdsweep.learners.engines.trial.scenes import Scene, extreme_scenes, ordinary_scene
from gtdsweep.learners.learner import Learner
from gtdsweep.learners.probabilities import forget_needs
from gtdsweep.learners.reach import LearnerReach

_passed: WeakKeyDictionary[Learner, str] = WeakKeyDictionary()  # with a digest of what it then reached


def rehearse(learner: Learner) -> None:
    """Raise an `InputError` if the rule fails, or if its meaning depends on the engine or on the batch."""
    reach = LearnerReach(learner)
    if _passed.get(learner) == reach.digest and not reach.gaps:
        return
    refuse_known_state(learner, reach)
    forget_needs(learner)
    try:
        scene = ordinary_scene(learner)
        # The user has seen the rule's prints for the ordinary steps, and needs no more of them.
        quiet = warnings.catch_warnings(action="ignore")
        with prints_to_stderr(), redirect_stdout(io.StringIO()), np.errstate(all="ignore"), quiet:
            _try_scenes(learner, scene, reach)
    except InputError:
        refuse_changes(learner, reach)  # outside state would be the cause of the other fault
        raise
    refuse_changes(learner, reach)
    _passed[learner] = reach.digest


def _try_scenes(learner: Learner, scene: Scene, reach: LearnerReach) -> None:
    # A branch that writes a file or sends a signal, say, must not be taken before its time.
    only_computes = not reach.hazards
    scenes = [scene, *extreme_scenes(scene, late=only_computes)]
    for each in scenes:
        refuse_mixing_paths(learner, each, reach.files, explore=only_computes)
    for each in scenes:
        refuse_mixed_results(learner, each)
    with suppress(RecursionError):  # the compiler cannot follow so long a rule either
        refuse_other_meaning(learner, scenes, reach.files)
    if not only_computes and may_branch(learner, scene):
        warn(
            f"The rule of {learner.name} uses {reach.hazards[0].name}, which may have effects, so its later "
            "branches were not tried. A sum or norm across cells in one of them would give wrong scores."
        )
