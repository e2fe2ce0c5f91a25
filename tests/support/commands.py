"""Running the command line as a user does."""

import json
import subprocess
import sys

GTDSWEEP = [sys.executable, "-m", "gtdsweep"]


def run(*arguments, code=0, **options):
    done = subprocess.run(
        [*GTDSWEEP, *map(str, arguments)], capture_output=True, text=True, timeout=600, **options
    )
    assert done.returncode == code, done.stderr
    assert "Traceback" not in done.stderr, done.stderr
    return done


def rows(*arguments, **options):
    return json.loads(run(*arguments, "--format", "json", **options).stdout)
