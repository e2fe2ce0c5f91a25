"""`optimizer`, the axis that chooses a step scheme.

It and the betas are parameters of every learner that can take a scheme. No rule reads them, so they are not
among a `Learner`'s own, and are no part of its identity.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from gtdsweep.core.exceptions import InputError
from gtdsweep.core.parameters import Parameter
from gtdsweep.core.user_code.blame import describe
from gtdsweep.learners.blame import quietly
from gtdsweep.learners.engines.batch import NamedArrays, count_cells
from gtdsweep.learners.learner import ADAPTIVE, MATRIX, Learner
from gtdsweep.learners.reach import OutsideState, refusing_outside_state
from gtdsweep.learners.rule import ReadsAlpha
from gtdsweep.learners.schemes import BETA1, BETA2, OPTIMIZER, SCHEME_PARAMETERS, SCHEMES, SGD
from gtdsweep.learners.trial import first_steps

_OTHERS = "Leave it out, or use a learner that takes one, such as td, tdc or gtd2."
_WRITE_DIRECTIONS = (
    "Leave it out, or return directions with no α in them, as in Update(direction, w=s.along(w_direction))."
)


def parameters_of(learner: Learner) -> tuple[Parameter, ...]:
    """Return all that a run can set: the learner's own parameters, and the schemes' if it takes one."""
    if why_no_scheme(learner):
        return learner.all_parameters
    return (*learner.all_parameters, *SCHEME_PARAMETERS.values())


def why_no_scheme(learner: Learner) -> str | None:
    """Return why a learner cannot take a scheme and what would work, or None if it can."""
    if taken := sorted(learner.own_names & SCHEME_PARAMETERS.keys()):
        return f"It has its own {taken[0]!r}. To use a scheme too, rename that, for example to my_{taken[0]}."
    if "alpha" in learner.without:
        return f"It solves for its weights, and takes no steps along a direction. {_OTHERS}"
    if learner.family in (ADAPTIVE, MATRIX) or learner.own_engine or learner.scheme != SGD:
        return f"It scales its steps in its own way. {_OTHERS}"
    try:
        with refusing_outside_state(learner), quietly():
            first_steps(_copy(learner, "adagrad"))
    except OutsideState:
        raise
    except ReadsAlpha:
        return f"Its update has α inside it, so it gives no direction for a scheme to scale. {_OTHERS}"
    except InputError as error:
        if not isinstance(error.__cause__, ReadsAlpha):
            return str(error)
        return f"{describe(error.__cause__, inside=learner.rule).strip()} {_WRITE_DIRECTIONS}"
    return None


def split_by_scheme(learner: Learner, parameters: NamedArrays) -> list[np.ndarray]:
    """Return the rows of each scheme, since each has its own loop."""
    if not _has_axis(learner, parameters):
        return [np.arange(count_cells(parameters))]
    chosen = parameters[OPTIMIZER.name]
    return [np.flatnonzero(chosen == value) for value in np.unique(chosen)]


def under_scheme(learner: Learner, parameters: NamedArrays) -> tuple[Learner, NamedArrays]:
    """Return the learner that runs cells of one scheme, and their values of the parameters that it has."""
    if not _has_axis(learner, parameters):
        return learner, parameters
    (value,) = np.unique(parameters[OPTIMIZER.name])
    learner = _stepping(learner, value)
    return learner, {each.name: parameters[each.name] for each in learner.all_parameters}


def under_each_scheme(learner: Learner, axes: Mapping[str, Sequence[float]]) -> list[Learner]:
    """Return the learners that run a grid with these axes."""
    if not _has_axis(learner, axes):
        return [learner]
    return [_stepping(learner, value) for value in axes[OPTIMIZER.name]]


def takes_plain_steps(learner: Learner, parameters: NamedArrays) -> np.ndarray | bool:
    """Return whether each cell's steps grow with its directions, as they must for it to diverge quickly."""
    return parameters[OPTIMIZER.name] == OPTIMIZER.stored_default if _has_axis(learner, parameters) else True


def _has_axis(learner: Learner, parameters: Mapping[str, object]) -> bool:
    return OPTIMIZER.name in parameters.keys() - learner.own_names


def _stepping(learner: Learner, stored: float) -> Learner:
    if SCHEMES[name := str(OPTIMIZER.shown(stored))] == SGD:
        return learner
    return _copy(learner, name)


def _copy(learner: Learner, scheme: str) -> Learner:
    return replace(learner, scheme=SCHEMES[scheme], parameters=(*learner.parameters, BETA1, BETA2))
