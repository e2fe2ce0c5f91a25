"""Running `ray` and `rsync`, with their output kept from the user's."""

import os
import re
import subprocess
import sys

HEAD_STORE = "gtdsweep-results"  # in the home folder, as a job's own folder is temporary
RAY = [sys.executable, "-P", "-m", "ray.scripts.scripts"]


def run_tool(command: list[str], **environment: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        command,
        env=os.environ | environment,
        errors="replace",
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    )


def cause(failed: subprocess.CompletedProcess[str]) -> str:
    """Return what ssh or rsync said, or else the end of the output, without any traceback."""
    said = re.findall(r"^(?:ssh|rsync): .*", failed.stdout, re.MULTILINE)
    return "\n".join(said) or re.split(r"(?m)^(?:Traceback|  ).*\n", failed.stdout)[-1][-1000:].strip()
