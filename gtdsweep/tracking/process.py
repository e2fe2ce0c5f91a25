"""MLflow runs in a process of its own.

There it loads while cells run, it can be ended when a tracker hangs, and its logs, settings and global
state stay apart from the user's.
"""

import os
from typing import Any

from gtdsweep.core.exceptions import InputError, RunError
from gtdsweep.core.notices import notify
from gtdsweep.core.processes.child import Child, ChildFailed
from gtdsweep.tracking.destination import Destination

NO_TELEMETRY = {"MLFLOW_DISABLE_TELEMETRY": "true", "DO_NOT_TRACK": "true"}

_PATIENCE = 60  # seconds with no sign of progress
_SETTINGS = {
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",  # printing a run's link takes a request
    "MLFLOW_ENABLE_ASYNC_LOGGING": "false",
    "OPENBLAS_NUM_THREADS": "1",
}


class MlflowProcess:
    """It does the jobs of `gtdsweep.tracking.jobs` in order, and ends with its first answer."""

    def __init__(self, destination: Destination) -> None:
        self._destination = destination
        environment = os.environ | NO_TELEMETRY | _SETTINGS
        environment.pop("MLFLOW_TRACKING_URI", None)
        self._child = Child("gtdsweep.tracking.service", environment)
        self.stop = self._child.stop

    def send(self, job: str, wants_answer: bool = False, **arguments: Any) -> None:
        self._child.send((job, self._destination, arguments, wants_answer))

    def call(self, job: str, **arguments: Any) -> Any:
        try:
            self.send(job, wants_answer=True, **arguments)
            answer = self._child.receive(_PATIENCE)
        except ChildFailed as failure:
            answer = {"error": str(failure)}
        finally:
            self.stop()
        for notice in answer.get("notices", ()):
            notify(notice)
        if "value" in answer:
            return answer["value"]
        cause = self._destination.without_passwords(answer["error"])
        if answer.get("is_input_error"):
            raise InputError(cause)
        raise RunError(f"Cannot use MLflow at {self._destination.address}: {cause.rstrip('.')}.")
