"""Tasks and their outcomes as bytes. The parts that many tasks share travel apart from the rest."""

import hashlib
import io
import pickle
import secrets
import sys
from collections.abc import Callable
from contextlib import redirect_stderr, redirect_stdout
from typing import Any

from cachetools import FIFOCache

from gtdsweep.core.notices import notice_scope, notify_once
from gtdsweep.core.user_code.pickling import pickle_for_workers
from gtdsweep.envs.catalogue import ENVIRONMENTS
from gtdsweep.envs.problem import Problem
from gtdsweep.envs.sampling.randomness import draws_mark
from gtdsweep.learners.catalogue import LEARNERS
from gtdsweep.learners.prepared import PreparedLearner
from gtdsweep.run.executors import in_words
from gtdsweep.run.executors.executor import Outcome
from gtdsweep.run.executors.inline import attempt
from gtdsweep.worker.experiment import Job

_SHARED = {Problem: "problem", PreparedLearner: "learner"}
# What a worker keeps unpickled, by digest. Problems are large; a learner holds on to its compiled loop.
_unpacked: dict[str, FIFOCache[str, Any]] = {"problem": FIFOCache(2), "learner": FIFOCache(1000)}
_PRINTED_CHARACTERS = 10_000  # the most that are passed on from one task


class Packer:
    def __init__(self) -> None:
        self._last: dict[str, object] = {}
        self._learners: dict[PreparedLearner, bytes] = {}
        self._salt = secrets.token_bytes()  # a worker's copy may hold what it read during an earlier submit

    def pack(self, task: Job) -> tuple[bytes, dict[str, tuple[str, bytes]]]:
        """Return the rest of the task, and the digest and pickle of each shared part that has changed."""
        changes = {}

        def set_apart(value: object) -> str | None:
            if (part := _SHARED.get(type(value))) and value is not self._last.get(part):
                data = self._pickled(value)
                self._last[part], changes[part] = value, (hashlib.sha256(self._salt + data).hexdigest(), data)
            return part

        class Pickler(pickle.Pickler):
            persistent_id = staticmethod(set_apart)

        Pickler(own := io.BytesIO()).dump(task)
        return own.getvalue(), changes

    def _pickled(self, value: object) -> bytes:
        if not isinstance(value, PreparedLearner):
            return pickle_for_workers(value, "your problem")
        if value not in self._learners:  # a learner returns with each problem, and must keep its digest
            self._learners[value] = pickle_for_workers(value, f"the learner {value.name}")
        return self._learners[value]


def built_in_versions() -> dict[str, int | str]:
    """A pickle only names a built-in's code, so a worker must have the same versions as the driver."""
    learners = {f"learner {name}": each.version for name, each in LEARNERS.items()}
    environments = {f"environment {name}": each.version for name, each in ENVIRONMENTS.items()}
    return {**learners, **environments, "random draws of NumPy": draws_mark() or 1}


def run_packed(own: bytes, shared: dict[str, tuple[str, Any]], fetch: Callable[[Any], bytes]) -> bytes:
    """Run a task on a worker. Return its outcome, prints and notices, for `unpack_outcome`."""

    class Unpickler(pickle.Unpickler):
        def persistent_load(self, part: str) -> Any:
            (digest, reference), kept = shared[part], _unpacked[part]
            if digest not in kept:
                if len(kept) == kept.maxsize:
                    kept.popitem()  # the cache would make room only once the new one is in memory too
                kept[digest] = pickle.loads(fetch(reference))
            return kept[digest]

    outcome: Outcome
    printed = _Printed()
    with redirect_stdout(printed), redirect_stderr(printed), notice_scope(quiet=True) as notices:
        try:
            task = Unpickler(io.BytesIO(own)).load()
        except (Exception, SystemExit) as error:
            outcome = in_words(error, "A worker could not load the task. ")
        else:
            outcome = attempt(task)
    return pickle.dumps((outcome, printed.getvalue(), notices))


def unpack_outcome(data: bytes | str) -> Outcome:
    """Return a task's outcome, and pass on what it printed. A text is an error from Ray itself."""
    if isinstance(data, str):
        return data
    outcome, printed, notices = pickle.loads(data)
    sys.stderr.write(printed)
    for notice in notices:
        notify_once(notice)
    return outcome


class _Printed(io.StringIO):
    def write(self, text: str) -> int:
        if (room := _PRINTED_CHARACTERS - self.tell()) >= 0:
            super().write(text[:room])
            if len(text) > room:
                super().write("\n(The rest of what this task printed is left out.)\n")
        return len(text)
