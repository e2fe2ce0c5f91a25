"""The program that `MlflowProcess` starts."""

import gc
from typing import Any, NoReturn

from gtdsweep.core.exceptions import InputError
from gtdsweep.core.notices import notice_scope
from gtdsweep.core.processes.child import Parent
from gtdsweep.tracking.causes import root_cause
from gtdsweep.tracking.destination import Destination


def main() -> NoReturn:
    parent = Parent()
    parent.show_progress()
    with notice_scope(quiet=True) as notices:  # they go with the answer, as nobody sees what this prints
        while True:
            job, destination, arguments, wants_answer = parent.receive()
            try:
                answer = {"value": _do(job, destination, arguments)}
            except Exception as error:
                answer = {"error": root_cause(error), "is_input_error": isinstance(error, InputError)}
            if wants_answer:
                parent.send(answer | {"notices": notices})


def _do(job: str, destination: Destination, arguments: dict[str, Any]) -> Any:
    gc.disable()  # imports make no garbage, and searching them for it is slow
    from gtdsweep.tracking import jobs

    gc.freeze()
    gc.set_threshold(100_000)
    gc.enable()
    return getattr(jobs, job)(destination, **arguments)


if __name__ == "__main__":
    main()
