"""Telling a library's code from the user's own."""

import hashlib
import sys
from collections.abc import Mapping
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

# What these compute does not change with their version, beyond rounding.
STABLE = frozenset({*sys.stdlib_module_names, "numpy", "gtdsweep"})

_PYTHON_FOLDER = Path(hashlib.__file__).parent


def home(value: Any) -> Mapping[str, Any]:
    """Return the globals of the module that defines a function or class, or a module's own."""
    if isinstance(value, FunctionType):
        return value.__globals__
    if not isinstance(value, ModuleType):
        value = sys.modules.get((value if isinstance(value, type) else type(value)).__module__)
    return vars(value) if value else {}


def module_of(value: Any) -> str:
    return str(home(value).get("__name__"))


def package_of(value: Any) -> str:
    return module_of(value).partition(".")[0]


def is_library(value: Any, own_package: str) -> bool:
    """Return whether a function, class or module is ours, Python's or another installed package's."""
    package, file = package_of(value), home(value).get("__file__")
    if package == "gtdsweep":  # a built-in rule may change from one release to the next
        return not module_of(value).startswith("gtdsweep.learners.rules")
    if package == "__main__" or (package == own_package and package not in STABLE):
        return False
    return is_installed(file) if file else package in STABLE


def is_installed(file: str) -> bool:
    path = Path(file)
    return path.is_relative_to(_PYTHON_FOLDER) or bool({"site-packages", "dist-packages"} & set(path.parts))


def label(value: Any) -> str:
    """Name a library's function, class or module, with its version and its file unless it is stable."""
    name = f"{module_of(value)}:{getattr(value, '__qualname__', '')}"
    if package_of(value) in STABLE:
        return name
    file = Path(home(value)["__file__"])
    contents = hashlib.sha256(file.read_bytes()).hexdigest() if file.is_file() else ""
    return f"{name} {getattr(sys.modules.get(package_of(value)), '__version__', '')} {contents}"


def is_stable(module: ModuleType) -> bool:
    return package_of(module) in STABLE and is_library(module, own_package="")
