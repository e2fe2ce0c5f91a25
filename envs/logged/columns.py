"""A log's columns, checked, as the steps that they stand for."""

from fnmatch import fnmatchcase
from string import digits

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gtdsweep.core.exceptions import InputError, suggest
from gtdsweep.core.notices import warn
from gtdsweep.core.values import MAX_MAGNITUDE
from gtdsweep.envs.features.columns import is_text
from gtdsweep.envs.logged.text import is_blank
from gtdsweep.envs.sampling.sampler import Steps

_KNOWN = ("reward", "terminated", "truncated", "episode", "rho", "pi", "mu")
_LIKE_TERMINATED = ("done", "dones", "terminal", "terminals", "is_terminal", "terminations")
_TRUE, _FALSE = ("true", "yes", "t", "y"), ("false", "no", "f", "n")
_NUMBER = r"(?i)^-?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf|infinity|nan)$"
_DECIMAL_COMMA = r"(?i)^-?\d+,\d+(e[-+]?\d+)?$"
_THOUSANDS = r"^-?[1-9]\d{0,2},\d{3}$"
_RATIO_TOLERANCE = 0.02  # logs round their probabilities


def read_steps(table: pa.Table, pattern: str) -> Steps:
    """Return a row for each step, with observations in the fields for features. `pattern` names those."""
    log = _Columns(table)
    names = log.matching(pattern)
    partners = [f"next_{name}" for name in names]
    for name, partner in zip(names, partners, strict=True):
        if partner not in log.names:
            raise InputError(
                f"The column {name} has no partner {partner}, which should hold its value after each row's "
                "step. Add that column, or narrow `observations` to leave this one out."
            )
    if "reward" not in log.names:
        raise InputError(f"It has no column named reward. {suggest('reward', log.names)}")
    if not len(table):
        raise InputError("It has a header, but no rows.")
    for column in table.columns[max(i for i, name in enumerate(log.names) if name) + 1 :]:
        if not (fits := is_blank(column)).all():
            raise InputError(
                f"Row {fits.argmin() + 1} has more values than the header has names. If a comma has split a "
                "number such as 1,500, remove the comma. Otherwise give that column a name."
            )
    log.settle_commas([*names, *partners, "reward", "rho", "pi", "mu"])
    steps = {
        "features": np.column_stack([log.numbers(name) for name in names]),
        "next_features": np.column_stack([log.numbers(name) for name in partners]),
        "rewards": log.numbers("reward"),
        "terminated": log.flags("terminated"),
        "truncated": log.flags("truncated") | log.changes("episode"),
    }
    if "terminated" not in log.names and (alike := [name for name in _LIKE_TERMINATED if name in log.names]):
        warn(f"The log's column {alike[0]} is ignored. If it marks the ends of episodes, name it terminated.")
    return steps | _ratios(log)


def used_columns(table: pa.Table, pattern: str) -> list[int]:
    """Return the positions of the columns that `read_steps` reads."""
    log = _Columns(table)
    names = log.matching(pattern)
    used = {*_KNOWN, *names, *(f"next_{name}" for name in names)}
    return [index for index, name in enumerate(log.names) if name in used]


def _ratios(log: "_Columns") -> Steps:
    found = {name: log.numbers(name) for name in ("rho", "pi", "mu") if name in log.names}
    if ("pi" in found) != ("mu" in found):
        has, lacks = ("pi", "mu") if "pi" in found else ("mu", "pi")
        raise InputError(f"The column {has} has no partner {lacks}. Give both, or give their ratio as rho.")
    if "rho" in found:
        _require(found["rho"] >= 0, "rho", found["rho"], "an importance ratio cannot be negative")
    if "pi" in found:
        pi, mu = found["pi"], found["mu"]
        _require((pi >= 0) & (pi <= 1 + 1e-6), "pi", pi, "a probability must be from 0 to 1")
        _require(
            (mu > 0) & (mu <= 1 + 1e-6), "mu", mu, "the behaviour took that action, so it must be in (0, 1]"
        )
        rho = found.setdefault("rho", pi / mu)
        _require(abs(rho * mu - pi) <= _RATIO_TOLERANCE, "rho", rho, "it must be pi / mu")
    return {"rho": np.ones(log.count)} | found


class _Columns:
    """Names are matched in any letter case, and with spaces or hyphens in place of underscores."""

    def __init__(self, table: pa.Table) -> None:
        self._table, self.count = table, len(table)
        self.names = [_canonical(name) for name in table.column_names]
        self._has_decimal_commas = False

    def matching(self, pattern: str) -> list[str]:
        """Return the observations' columns. Commas may separate several patterns."""
        patterns = [_canonical(part) for part in pattern.split(",")]
        others = {"", *_KNOWN, *(f"next_{name}" for name in self.names)}
        offered = [name for name in self.names if name not in others]
        for part in patterns:
            if not any(name == part or fnmatchcase(name, part) for name in offered):
                shown = ", ".join(self._table.column_names[:20])
                raise InputError(
                    f"No column matches {part!r}, so it has no observations. Its columns are: {shown}. "
                    'Say which they are, as in observations: "state_*" or observations: "x, y".'
                )
        return _in_order(
            [name for name in offered if any(name == p or fnmatchcase(name, p) for p in patterns)]
        )

    def settle_commas(self, names: list[str]) -> None:
        """A comma is a decimal one if some value can mean nothing else, and no value has a point."""
        texts = [self._text(name) for name in names if name in self.names and self._is_text(name)]

        def found(pattern: str) -> int:
            return sum(pc.sum(pc.match_substring_regex(text, pattern)).as_py() or 0 for text in texts)

        if any(pc.any(pc.match_substring(text, ",")).as_py() for text in texts):
            self._has_decimal_commas = found(_DECIMAL_COMMA) > found(_THOUSANDS) and not found(r"\.")

    def numbers(self, name: str) -> np.ndarray:
        column = self._filled(name)
        if self._is_text(name):
            column = self._parsed(name)
        elif not any(test(column.type) for test in _NUMERIC_TYPES):
            raise InputError(f"The column {name} must hold a number in each row, not {column.type}.")
        values = column.cast(pa.float64(), safe=False).to_numpy()
        _require(
            np.abs(values) <= MAX_MAGNITUDE, name, values, f"it must be finite and within ±{MAX_MAGNITUDE:g}"
        )
        return values

    def flags(self, name: str) -> np.ndarray:
        values = self.numbers(name) if name in self.names else np.zeros(self.count)
        _require((values == 0) | (values == 1), name, values, "it must be true or false")
        return values == 1

    def changes(self, name: str) -> np.ndarray:
        """Mark each row that the next one differs from."""
        if name not in self.names:
            return np.zeros(self.count, dtype=bool)
        column = self._filled(name)
        values = (self._text(name) if self._is_text(name) else column).to_numpy()
        _require(values == values, name, values, "it must name an episode")
        return np.append(values[1:] != values[:-1], False)

    def _parsed(self, name: str) -> pa.ChunkedArray:
        text = self._text(name)
        try:
            return text.cast(pa.float64())
        except pa.ArrowInvalid:
            tidy = pc.utf8_ltrim(pc.replace_substring(pc.utf8_lower(text), "−", "-"), "+")
        for words, digit in ((_TRUE, "1"), (_FALSE, "0")):
            tidy = pc.if_else(pc.is_in(tidy, pa.array(words, tidy.type)), pa.scalar(digit, tidy.type), tidy)
        tidy = pc.replace_substring(tidy, ",", ".") if self._has_decimal_commas else tidy
        if (row := pc.index(pc.match_substring_regex(tidy, _NUMBER), False).as_py()) >= 0:
            advice = " Write decimals with a point, and no thousands separators." * ("," in text[row].as_py())
            raise InputError(f"{_place(name, row)} is {text[row].as_py()!r}, which is not a number.{advice}")
        return tidy

    def _filled(self, name: str) -> pa.ChunkedArray:
        if (blank := is_blank(column := self._column(name))).any():
            raise InputError(f"{_place(name, int(blank.argmax()))} is blank, or is not a finite number.")
        return column

    def _column(self, name: str) -> pa.ChunkedArray:
        if self.names.count(name) > 1:
            raise InputError(f"It has {self.names.count(name)} columns named {name}. Keep one.")
        column = self._table.column(self.names.index(name))
        return column.cast(column.type.value_type) if pa.types.is_dictionary(column.type) else column

    def _is_text(self, name: str) -> bool:
        return is_text(self._column(name))

    def _text(self, name: str) -> pa.ChunkedArray:
        return pc.utf8_trim_whitespace(self._column(name))


_NUMERIC_TYPES = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_boolean)


def _in_order(names: list[str]) -> list[str]:
    """Columns such as obs_0 and obs_1 state their order. Any others keep the log's."""
    stems = {name.rstrip(digits) for name in names}
    is_numbered = len(stems) == 1 and not stems & set(names)
    return sorted(names, key=lambda name: int(name.removeprefix(*stems))) if is_numbered else names


def _canonical(name: str) -> str:
    return "_".join(name.lower().replace("-", " ").split()) if "[" not in name else name.strip().lower()


def _place(name: str, row: int) -> str:
    return f"The column {name}, in row {row + 1} (not counting the header or blank rows),"


def _require(holds: np.ndarray, name: str, values: np.ndarray, rule: str) -> None:
    if not holds.all():
        row = int(holds.argmin())
        raise InputError(f"{_place(name, row)} is {values[row]:g}, but {rule}.")
