"""A named family of problems, with its options."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from gtdsweep.envs.limits import MAX_FEATURES, check_features
from gtdsweep.envs.model import Model
from gtdsweep.envs.noise import add_noise, column_sigmas
from gtdsweep.envs.options import Choice, Count, Flag, Number, Option, Value, is_vector
from gtdsweep.envs.problem import Problem
from gtdsweep.exceptions import InputError, suggest
from gtdsweep.references import Source


@dataclass(frozen=True, eq=False)
class Environment:
    name: str
    summary: str
    build: Callable[..., Model]  # takes every option as a keyword
    options: Mapping[str, Option]
    source: Source | None = None

    @property
    def defaults(self) -> dict[str, Value]:
        return {name: option.default for name, option in self.options.items()}

    def resolve(self, options: Mapping[str, object]) -> dict[str, Value]:
        """Every option, checked, with defaults filled in and equal values made one value."""
        for name in options:
            if name not in self.options:
                raise InputError(f"{self.name} has no option {name!r}. {suggest(name, self.options)}")
        return {
            name: option.checked(name, options.get(name, option.default))
            for name, option in self.options.items()
        }

    def problem(
        self,
        /,
        *,
        noise_features: int = 0,
        noise_sigma: Any = 1.0,
        noise_mode: str = "fresh",
        normalize: bool = False,
        theta0: Any = None,
        **options: Any,
    ) -> Problem:
        count = Count(high=MAX_FEATURES).checked("The number of noise features", noise_features)
        sigma = column_sigmas(noise_sigma, count)
        fixed = Choice(("fresh", "fixed")).checked("The noise's mode", noise_mode) == "fixed"
        normalize = Flag().checked("normalize", normalize)
        model = self.build(**self.resolve(options))
        real = len(model.theta0)
        check_features(real + count)
        weights = _first_weights(theta0, model.theta0, real + count)
        return Problem(*add_noise(model, sigma, fixed, normalize), weights, real)


def _first_weights(theta0: Any, own: np.ndarray, width: int) -> np.ndarray:
    if is_vector(theta0):
        if not len(own) <= len(theta0) <= width:
            with_noise = f" ({width} with noise)" * (width > len(own))
            raise InputError(
                f"theta0 has {len(theta0)} values, but the problem has {len(own)} features{with_noise}."
            )
        weights = np.array(
            [Number().checked(f"theta0[{index}]", value) for index, value in enumerate(theta0)]
        )
    elif isinstance(theta0, str | None):
        named = {"default": own, "zeros": np.zeros(width), "ones": np.ones(width)}
        weights = named[Choice(tuple(named)).checked("theta0", "default" if theta0 is None else theta0)]
    else:
        raise InputError(f"theta0 must be 'default', 'zeros', 'ones' or a list of numbers, not {theta0!r}.")
    return np.pad(weights, (0, width - len(weights)))
