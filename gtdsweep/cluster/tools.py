"""Running `ray` and `rsync`, with their output kept from the user's."""

import os
import re
import sys
from subprocess import PIPE, STDOUT, run

HEAD_STORE = "gtdsweep-results"  # in the home folder, as a job's own folder is temporary
RAY = [sys.executable, "-P", "-m", "ray.scripts.scripts"]


def failure_of(command: list[str], **environment: str) -> str | None:
    """Run a command. If it fails, return what ssh or rsync said, or else its last words with no traceback."""
    done = run(command, env=os.environ | environment, errors="replace", stdout=PIPE, stderr=STDOUT)
    if not done.returncode:
        return None
    said = re.findall(r"^(?:ssh|rsync): .*", done.stdout, re.MULTILINE)
    return "\n".join(said) or re.split(r"(?m)^(?:Traceback|  ).*\n", done.stdout)[-1][-1000:].strip()
