"""MLflow runs in a process of its own.

There it loads while cells run, it can be ended when a tracker hangs, and its logs, settings and global
state stay apart from the user's.
"""

import gc
import os
from typing import Any, NoReturn

from gtdsweep.core.exceptions import InputError, RunError
from gtdsweep.core.notices import notice_scope, notify
from gtdsweep.core.processes.child import Child, ChildFailed, Parent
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
        self._child = Child(__name__, environment)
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


def root_cause(error: BaseException) -> str:
    """The innermost error says what happened, and those around it only add statements and URLs."""
    while inner := error.__cause__ or (None if error.__suppress_context__ else error.__context__):
        error = inner
    lines = str(error).strip().splitlines()
    return " ".join(lines[0].split()) if lines else type(error).__name__


def _serve() -> NoReturn:
    parent = Parent()
    parent.show_progress()
    gc.disable()  # imports make no garbage, and searching them for it is slow
    from gtdsweep.tracking import jobs

    gc.freeze()
    gc.set_threshold(100_000)
    gc.enable()
    with notice_scope(quiet=True) as notices:  # they go with the answer, as nobody sees what this prints
        while True:
            job, destination, arguments, wants_answer = parent.receive()
            try:
                answer = {"value": getattr(jobs, job)(destination, **arguments)}
            except Exception as error:
                answer = {"error": root_cause(error), "is_input_error": isinstance(error, InputError)}
            if wants_answer:
                parent.send(answer | {"notices": notices})


if __name__ == "__main__":
    _serve()
