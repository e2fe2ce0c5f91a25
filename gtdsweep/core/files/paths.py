"""Paths as users type them."""

import os
from pathlib import Path


def expanded(path: str | os.PathLike[str]) -> Path:
    """Expand `~` as a shell does. `Path.expanduser` would raise on a name such as `~draft.csv`."""
    return Path(os.path.expanduser(path))  # noqa: PTH111
