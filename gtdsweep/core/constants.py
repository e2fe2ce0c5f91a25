"""Numbers that a problem's policies decide, and the parameters that take them as their defaults."""

from dataclasses import dataclass, field

import numpy as np

from gtdsweep.core.parameters import Parameter

Constants = dict[str, float]


@dataclass(frozen=True)
class ProblemParameter(Parameter):
    """Unless it is given, it is the problem's constant of its name. `default` serves made-up samples.

    It has no effect while the parameter that `idle_until` names is at most the value there.
    """

    idle_until: tuple[str, float] = field(kw_only=True)


def policy_constants(pi: np.ndarray, mu: np.ndarray) -> Constants:
    """Return the least and greatest 1/max(π, μ) over the actions that the behaviour takes."""
    larger = np.maximum(pi, mu)[mu > 0]
    return {"xi_zero": float(1 / larger.max()), "xi_max": float(1 / larger.min())} if larger.size else {}
