"""The commands that made a sweep, and that make each part of its report."""

import shlex

from gtdsweep.handover.passwords import masked_override
from gtdsweep.sweep.model import Sweep


def command(verb: str, *arguments: str, **options: str | None) -> str:
    flags = [word for name, value in options.items() if value for word in (f"--{name}", value)]
    looks_like_a_flag = any(each.startswith("-") for each in arguments)
    return shlex.join(
        ["gtdsweep", verb, *([*flags, "--", *arguments] if looks_like_a_flag else [*arguments, *flags])]
    )


def submit_command(sweep: Sweep) -> str:
    """A sweep with no file of its own is submitted as the text that the report shows."""
    submission = sweep.submission
    if submission.file is None:
        return command("submit", "sweep.yaml")
    words = ["gtdsweep", "submit", "./" * submission.file.startswith("-") + submission.file]
    return shlex.join(words + [word for each in submission.sets for word in ("--set", masked_override(each))])
