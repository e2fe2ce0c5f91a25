"""The options that say how a log is read."""

import json
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from gtdsweep.core.user_code.references import WordOrCode
from gtdsweep.core.values import Choice, Keywords, Kind, Nullable, Setting, Text, is_vector, plain
from gtdsweep.envs.features.options import without_unused

USUAL_OBSERVATIONS = "obs_*"


@dataclass(frozen=True)
class _Names(Kind):
    """Held as JSON, so that they fit in a column."""

    default = None
    takes_list = True
    range = "a column's name or a list of them, as in [weight, last_visit]"

    def checked(self, name: str, value: Any) -> str | None:
        with suppress(ValueError):
            value = json.loads(value) if isinstance(value, str) and value.startswith("[") else value
        if value is None or (is_vector(value) and not len(value)):
            return None
        if not (names := _names(value)):
            raise self.refusal(name, value)
        return json.dumps(sorted(set(names)), ensure_ascii=False)


class _Mapping(Keywords):
    range = "a mapping from what a column holds to its name, as in {reward: r, terminated: over}"

    def checked(self, name: str, value: object) -> str | None:
        given = json.loads(super().checked(name, value) or "{}")
        if not all(map(_names, given.values())):
            raise self.refusal(name, value)
        names = {key: _names(each) if is_vector(each) else str(each) for key, each in given.items()}
        return json.dumps(names, ensure_ascii=False) if names else None


def _names(value: Any) -> list[str]:
    """Return none unless all are names. A column may be named by a number."""
    names = list(map(plain, value)) if is_vector(value) else [value]
    return list(map(str, names)) if all(type(each) in (str, int) and each != "" for each in names) else []


READING_OPTIONS: dict[str, Kind] = {
    "observations": Text(USUAL_OBSERVATIONS),
    "columns": _Mapping(),
    "ignore": _Names(),
    "reward": Nullable(Text("reward")),
    "target": Nullable(WordOrCode(("uniform",))),
    "behaviour": Nullable(WordOrCode(("uniform",))),
    "ends": Nullable(Choice(("terminated", "truncated"))),
    "autoreset": Nullable(Choice(("next-step", "same-step", "disabled"))),
}


def without_unset(options: dict[str, Setting]) -> dict[str, Setting]:
    """Tables then have columns only for the options that were given."""
    settled = without_unused(options)
    return {
        name: value for name, value in settled.items() if value is not None or name not in READING_OPTIONS
    }
