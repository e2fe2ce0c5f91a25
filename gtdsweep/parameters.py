"""A learner's hyperparameters: their names, ranges and defaults."""

import math
from dataclasses import dataclass
from numbers import Real

from gtdsweep.exceptions import InputError

SYMBOLS = {
    "alpha": "α", "kappa": "κ", "eta": "η", "nu": "ν", "lambda": "λ", "beta": "β", "gamma": "γ",
    "epsilon": "ε", "sigma": "σ", "theta0": "θ₀",
}  # fmt: skip
_SPELLINGS = {symbol: name for name, symbol in SYMBOLS.items()} | {"θ0": "theta0", "lambda_": "lambda"}


def canonical_name(key: str) -> str:
    """The one spelling of a key, given in any letter case, in Greek, or as Python's `lambda_`."""
    lowered = key.strip().lower()
    return _SPELLINGS.get(lowered, lowered)


@dataclass(frozen=True)
class Parameter:
    """A number from `low` to `high`, or a flag if its default is a bool. With no default it is required."""

    name: str
    default: bool | float | None = None
    low: float = -math.inf
    high: float = math.inf
    open_low: bool = False

    @property
    def is_flag(self) -> bool:
        return isinstance(self.default, bool)

    @property
    def range(self) -> str:
        if self.is_flag:
            return "true or false"
        lower = f"{'above' if self.open_low else 'at least'} {self.low:g}"
        bounds = [lower] * (self.low > -math.inf) + [f"at most {self.high:g}"] * (self.high < math.inf)
        return " and ".join(bounds) or "a finite number"

    @property
    def example(self) -> float:
        """Some value in range."""
        if self.default is not None:
            return float(self.default)
        low, high = max(self.low, min(0, self.high - 1)), min(self.high, max(1, self.low + 1))
        return (low + high) / 2

    def allows(self, value: float) -> bool:
        if self.is_flag:
            return value in (0, 1)
        return (
            math.isfinite(value)
            and self.low <= value <= self.high
            and not (self.open_low and value == self.low)
        )

    def checked(self, value: object) -> float:
        """The value as engines take it: a float, with flags as 0 and 1."""
        number = value.tolist() if hasattr(value, "tolist") else value
        mistyped = not isinstance(number, Real) or (isinstance(number, bool) and not self.is_flag)
        if mistyped or not self.allows(float(number)):  # type: ignore[arg-type]
            raise InputError(f"{self.name} must be {self.range}, not {number!r}.")
        return float(number) + 0.0  # type: ignore[arg-type]
