"""The store's JSON files, each of which states its format."""

import json
import re
from pathlib import Path
from typing import Any

from gtdsweep.core.exceptions import InputError, RunError
from gtdsweep.core.files.atomic import write_atomically
from gtdsweep.version import FORMAT

Json = dict[str, Any]


def write_json(path: Path, **contents: Any) -> None:
    write_atomically(path, json.dumps({"format": FORMAT, **contents}).encode())


def read_json(path: Path) -> Json:
    check_format(path)
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise damaged(path, error) from error


def check_format(path: Path) -> None:
    stated = re.match(rb'\{\s*"format": *(\d+)', path.read_bytes())
    if stated and int(stated[1]) > FORMAT:
        raise InputError(
            f"{path} has store format {int(stated[1])}, from a newer gtdsweep. Upgrade to read it."
        )


def damaged(path: Path, cause: object) -> RunError:
    return RunError(f"{path} is damaged ({cause}). Submit the sweep again: its cells are kept.")
