"""The parameters that a run can set, and the checking of those that a user gives.

`optimizer` and the betas are parameters of every learner that can take a scheme. No rule reads them, so they
are not among a `Learner`'s own, and are no part of its identity.
"""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from gtdsweep.core.constants import ProblemParameter, policy_constants
from gtdsweep.core.exceptions import InputError, suggest
from gtdsweep.core.parameters import Parameter
from gtdsweep.core.spelling import canonical_name
from gtdsweep.core.transitions import Transitions, as_numbers
from gtdsweep.learners.guards import OutsideState, describe_in_rule, quietly, refusing_outside_state
from gtdsweep.learners.learner import ADAPTIVE, MATRIX, Learner
from gtdsweep.learners.schemes import BETA1, BETA2, OPTIMIZER, SCHEME_PARAMETERS, SCHEMES, SGD
from gtdsweep.learners.trial import first_steps

_OTHERS = "Leave it out, or use a learner that takes one, such as td, tdc or gtd2."

# What other papers and programs call our parameters: our name, their names, and what they mean by them.
_OTHER_NAMES = [
    ("alpha", "lr learning_rate step_size stepsize alpha0 alpha_0 alpha_theta", "the step size"),
    ("lambda", "lam lamb lambd lamda lmbda lmda lambda_value trace_decay", "the trace's decay"),
    ("ridge", "beta l2 reg tdrc_beta regularization regularisation", "the ridge penalty"),
    ("kappa", "eta mu μ ratio step_ratio", "the ratio of w's step size to θ's"),
    ("kappa", "beta alpha2 alpha_h alpha_v alpha_w", "w's step size, which we give as its ratio to alpha"),
    ("eta", "l1 penalty reg regularization regularisation", "the L1 penalty"),
    ("optimizer", "optimiser optim opt scheme", "the step-size scheme"),
    ("beta1", "b1 beta_1 momentum", "the decay of the mean direction"),
    ("beta2", "b2 beta_2", "the decay of the mean squared direction"),
]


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
            first_steps(under_scheme(learner, {OPTIMIZER.name: [OPTIMIZER.checked("adagrad")]}))
    except OutsideState:
        raise
    except InputError as error:
        return describe_in_rule(error.__cause__ or error, learner)
    return None


def schemes_in(learner: Learner, values: Mapping[str, Any]) -> np.ndarray:
    """Return the place in `SCHEMES` of each scheme among these cells or axes. Without that axis, it is 0."""
    return np.asarray([0] if OPTIMIZER.name in learner.own_names else values.get(OPTIMIZER.name, [0]))


def under_scheme(learner: Learner, values: Mapping[str, Any]) -> Learner:
    """Return the learner that runs these cells, which have one scheme."""
    (place,) = np.unique(schemes_in(learner, values))
    if not place:
        return learner
    scheme = SCHEMES[str(OPTIMIZER.shown(place))]
    return replace(learner, scheme=scheme, parameters=(*learner.parameters, BETA1, BETA2))


def single_cell(
    learner: Learner, given: Mapping[str, float | str], chunks: Iterable[Transitions] = ()
) -> dict[str, np.ndarray]:
    """Return one checked configuration, with its defaults, as the arrays that a batch takes.

    Parameters that are left to the problem come from the `chunks`.
    """
    values = {canonical_name(name): value for name, value in given.items()}
    names = left_to_the_problem(learner, given)
    if names and (pairs := [(chunk.pi, chunk.mu) for chunk in chunks if chunk.pi is not None]):
        values |= {name: x for name, x in policy_constants(*np.hstack(pairs)).items() if name in names}
    known = {parameter.name: parameter for parameter in parameters_of(learner)}
    for name in sorted(values.keys() - known.keys()):
        raise InputError(no_such_parameter(learner, name, known))
    for name in sorted(known.keys() - values.keys()):
        if known[name].default is None:
            raise InputError(f"{learner.name} needs a value for {name}.")
    return {name: np.array([each.checked(values.get(name, each.default))]) for name, each in known.items()}


def left_to_the_problem(learner: Learner, given: Iterable[str]) -> set[str]:
    names = {each.name for each in learner.all_parameters if isinstance(each, ProblemParameter)}
    return names - {*map(canonical_name, given)}


def first_weights(theta0: object, features: int) -> np.ndarray:
    weights = np.zeros(features) if theta0 is None else as_numbers("theta0", theta0)
    if weights.shape != (features,) or not np.isfinite(weights).all():
        raise InputError(f"theta0 must be {features} finite numbers, one for each feature.")
    return weights


def no_such_parameter(learner: Learner, name: str, known: Collection[str]) -> str:
    """Return the message for a name that is not among a learner's `known` ones."""
    if name in SCHEME_PARAMETERS:
        return f"{learner.name} takes no step-size scheme, so it has no {name}. {why_no_scheme(learner)}"
    return f"{learner.name} has no parameter {name!r}. {suggest_parameter(name, known)}"


def suggest_parameter(name: str, known: Collection[str]) -> str:
    """Return advice for a parameter's name that is not among the `known` ones."""
    if name == "rank" and "max_rank" in known:
        return "Write `max_rank` in its place, since `rank` is a column of the results."
    for ours, theirs, meaning in _OTHER_NAMES:
        if ours in known and canonical_name(name).replace("-", "_") in theirs.split():
            return f"Other programs use {name} for {meaning}. That is `{ours}` here."
    return suggest(name, known)
