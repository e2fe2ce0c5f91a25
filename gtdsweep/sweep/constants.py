"""Finding the constants that a sweep's learners take from a problem, and refusing where there are none."""

from collections.abc import Sequence

from gtdsweep.core.constants import Constants
from gtdsweep.core.exceptions import InputError
from gtdsweep.envs import Definition
from gtdsweep.sweep.request import SweepRequest


def own_constants(env: str, definition: Definition, request: SweepRequest) -> Constants:
    """They may cost a solve, so a sweep that takes none has none."""
    if not any(entry.configurations.from_problem for entry in request.learners):
        return {}
    cause = f"on {env} they cannot be known, since its policies cannot be asked about every state"
    return _sufficient(definition.constants, request, cause, "")


def common_constants(env: str, instances: Sequence[Constants], request: SweepRequest) -> Constants:
    """A configuration has one value on all its seeds, so their instances must agree."""
    common = {name: x for name, x in instances[0].items() if all(each.get(name) == x for each in instances)}
    cause = f"they differ between the seeds' instances of {env}"
    return _sufficient(common, request, cause, " Or list the instances, and pool them with `select.across`.")


def _sufficient(constants: Constants, request: SweepRequest, cause: str, advice: str) -> Constants:
    for entry in request.learners:
        taken, axes = entry.configurations.from_problem, entry.configurations.axes
        # An axis with several values may be widened past the point where a constant takes effect.
        needed = [name for name, (by, limit) in taken.items() if axes[by][1:] or axes[by][0] > limit]
        if not constants.keys() >= set(needed):
            raise InputError(
                f"{entry.learner.name} takes {' and '.join(taken)} from the problem, as the least and "
                f"greatest values of 1/max(π, μ), but {cause}. "
                f"Give {' and '.join(needed)} in its entry.{advice}"
            )
    return constants
