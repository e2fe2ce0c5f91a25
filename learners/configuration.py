"""Checking the parameters and first weights that a user gives to a learner."""

from collections.abc import Collection, Iterable, Mapping

import numpy as np

from gtdsweep.core.constants import ProblemParameter, policy_constants
from gtdsweep.core.exceptions import InputError, suggest
from gtdsweep.core.spelling import canonical_name
from gtdsweep.core.transitions import Transitions, as_numbers
from gtdsweep.learners.learner import Learner
from gtdsweep.learners.optimizer import parameters_of, why_no_scheme
from gtdsweep.learners.schemes import SCHEME_PARAMETERS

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


def configuration(learner: Learner, given: Mapping[str, float | str]) -> dict[str, float]:
    """Return a checked value for each of the learner's parameters, with defaults for those not given."""
    values = {canonical_name(name): value for name, value in given.items()}
    known = {parameter.name: parameter for parameter in parameters_of(learner)}
    for name in sorted(values.keys() - known.keys()):
        raise InputError(no_such_parameter(learner, name, known))
    for name in sorted(known.keys() - values.keys()):
        if known[name].default is None:
            raise InputError(f"{learner.name} needs a value for {name}.")
    return {name: parameter.checked(values.get(name, parameter.default)) for name, parameter in known.items()}


def left_to_the_problem(learner: Learner, given: Iterable[str]) -> set[str]:
    names = {each.name for each in learner.all_parameters if isinstance(each, ProblemParameter)}
    return names - {*map(canonical_name, given)}


def with_constants(
    learner: Learner, given: Mapping[str, float | str], chunks: Iterable[Transitions]
) -> dict[str, float | str]:
    """Add the parameters that are left to the problem, which here is just these samples."""
    names = left_to_the_problem(learner, given)
    pairs = [(chunk.pi, chunk.mu) for chunk in chunks if chunk.pi is not None] if names else []
    constants = policy_constants(*np.hstack(pairs)) if pairs else {}
    return {name: constants[name] for name in names & constants.keys()} | dict(given)


def single_cell(learner: Learner, given: Mapping[str, float | str]) -> dict[str, np.ndarray]:
    """Return one configuration as the arrays that a batch takes."""
    return {name: np.array([value]) for name, value in configuration(learner, given).items()}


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
    return translate_parameter(name, known) or suggest(name, known)


def translate_parameter(name: str, known: Collection[str]) -> str | None:
    """If `name` is another program's word for one of the `known` parameters, return advice that says so."""
    for ours, theirs, meaning in _OTHER_NAMES:
        if ours in known and canonical_name(name).replace("-", "_") in theirs.split():
            return f"Other programs use {name} for {meaning}. That is `{ours}` here."
    return None
