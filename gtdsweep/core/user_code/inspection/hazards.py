"""The library functions that tie a rule to the world outside it."""

import datetime
import os
import random
import time
from dataclasses import dataclass
from enum import Enum
from types import ModuleType
from typing import Any

import numpy as np

from gtdsweep.core.user_code.inspection.bytecode import Mention


class Risk(Enum):
    VARIES = "gives another value each time"
    READS = "may read a file, the environment or code that is only known while it runs"
    ACTS = "may have an effect outside the program"


@dataclass(frozen=True)
class Hazard:
    risk: Risk
    name: str
    place: str


_CLOCKS = ("time", "monotonic", "perf_counter", "process_time", "thread_time")
_VARYING = (
    *(getattr(time, clock + unit) for clock in _CLOCKS for unit in ("", "_ns")),
    *(datetime.datetime.now, datetime.datetime.today, datetime.date.today, os.urandom),
)
_SEEDED = (np.random.default_rng, np.random.RandomState, random.Random)
_READING = {
    "open", "input", "eval", "exec", "globals", "__import__", "import_module", "environ", "getenv", "load",
    "loadtxt", "genfromtxt", "fromfile", "memmap", "loadmat", "load_npz", "safe_load", "read", "readline",
    "readlines", "getline", "argv", "stdin", "parse_args", "parse_known_args", "exists", "isfile", "is_file",
    "listdir", "iterdir", "glob", "stat", "connect", "File", "urlopen", "check_output",
}  # fmt: skip
_WRITING = {"save", "savez", "savez_compressed", "savetxt", "savemat", "tofile", "dump", "breakpoint"}
# Libraries that only compute or print.
_HARMLESS = {
    "abc", "argparse", "bisect", "builtins", "collections", "copy", "copyreg", "dataclasses", "enum",
    "fractions", "functools", "gtdsweep", "itertools", "logging", "math", "numba", "numbers", "numpy",
    "operator", "scipy", "statistics", "sys", "types", "typing", "warnings", "cmath", "contextlib", "decimal",
    "heapq", "json", "pprint", "re", "string", "textwrap",
}  # fmt: skip


def risk_of_library(package: str, name: str) -> Risk | None:
    """`name` is the library's own for a function, which the user may have imported under another."""
    return _risk_of_name(name) or (None if package.lstrip("_") in _HARMLESS else Risk.ACTS)


def risk_of_mention(mention: Mention, scopes: list[dict[str, Any]]) -> Risk | None:
    """`scopes` are the namespaces that the name may come from."""
    name, *attributes = mention.names
    for scope in scopes:
        value = scope.get(name)
        for attribute in attributes:
            value = getattr(value, attribute, None) if isinstance(value, ModuleType | type) else None
        if callable(value) and _varies(value, mention.called_bare):
            return Risk.VARIES
    return None if mention.kind == "local" else _risk_of_name(name)


def _risk_of_name(name: str) -> Risk | None:
    if name in _READING or name.startswith("read_"):
        return Risk.READS
    return Risk.ACTS if name in _WRITING else None


def _varies(function: object, called_bare: bool) -> bool:
    """Return whether it is a clock, a shared random generator's method, or a generator with no seed."""
    is_shared = isinstance(getattr(function, "__self__", None), random.Random | np.random.RandomState)
    return is_shared or function in _VARYING or (called_bare and function in _SEEDED)
