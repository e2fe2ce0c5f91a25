"""Hyperparameter sweeps of gradient-TD learners. The stub lists the names, which load on first use."""

import lazy_loader

from gtdsweep.core.user_code import import_stamps
from gtdsweep.version import VERSION

__version__ = VERSION
__getattr__, __dir__, _names = lazy_loader.attach_stub(__name__, __file__)
__all__ = [name for name in _names if name not in ("envs", "learners")]  # users' own folders take those

import_stamps.start()
