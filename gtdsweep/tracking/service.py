"""The program that `MlflowProcess` starts."""

import gc
import json
import os
import sys
import threading
from queue import SimpleQueue
from typing import Any, NoReturn

from gtdsweep.exceptions import InputError


def main() -> NoReturn:
    answers = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)  # MLflow prints links
    requests: SimpleQueue[bytes] = SimpleQueue()
    threading.Thread(target=_listen, args=[requests], daemon=True).start()
    while True:
        job, place, arguments, wants_answer = json.loads(requests.get())
        try:
            answer = {"value": _do(job, place, arguments, lambda: print(file=answers))}
        except Exception as error:
            answer = {"error": _cause(error), "is_input_error": isinstance(error, InputError)}
        if wants_answer:
            print(json.dumps(answer), file=answers)
            os._exit(0)  # unloading MLflow would take a second


def _listen(requests: SimpleQueue[bytes]) -> NoReturn:
    """The pipe closes however the parent ends, and nothing may be written after that."""
    for line in sys.stdin.buffer:
        requests.put(line)
    os._exit(1)


def _do(job: str, place: dict[str, Any], arguments: dict[str, Any], progress: Any) -> Any:
    gc.disable()  # imports make no garbage, and searching them for it is slow
    from gtdsweep.tracking import jobs
    from gtdsweep.tracking.place import Place

    gc.freeze()
    gc.enable()
    progress()
    return getattr(jobs, job)(Place(**place), progress, **arguments)


def _cause(error: BaseException) -> str:
    """The innermost error says what happened; the wrappers around it add statements and URLs."""
    while inner := error.__cause__ or (None if error.__suppress_context__ else error.__context__):
        error = inner
    lines = str(error).strip().splitlines()
    return " ".join(lines[0].split()) if lines else type(error).__name__


if __name__ == "__main__":
    main()
