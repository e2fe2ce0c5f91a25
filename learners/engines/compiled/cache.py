"""From a loop's text to a function. The text never goes to disk, and its machine code is cached."""

import hashlib
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from types import ModuleType

from gtdsweep.core.compiling.jit import compiled


@cache
def compile_loop(source: str) -> Callable[..., None]:
    # numba finds a function's module by name, and names machine code after it.
    name = f"gtdsweep_loop_{hashlib.sha256(source.encode()).hexdigest()[:24]}"
    module = sys.modules[name] = ModuleType(name)
    exec(compile(source, Path(__file__).with_name(name), "exec"), vars(module))
    return compiled(module.advance)
