"""A sweep in one file, complete with the user's learners and problems, to be run on a cluster's head."""

import pickle
import sys
from dataclasses import replace
from pathlib import Path

from gtdsweep.core.exceptions import RunError
from gtdsweep.core.user_code.pickling import pickle_for_workers
from gtdsweep.results import Results
from gtdsweep.run.executors.packing import built_in_versions
from gtdsweep.run.settings import Settings
from gtdsweep.store.record import Record
from gtdsweep.sweep.model import Sweep
from gtdsweep.sweep.registry import Registry
from gtdsweep.version import NUMERICS, VERSION

HEAD_STORE = "gtdsweep-results"  # in the home folder, as a job's own folder is temporary

_MADE_BY = f"gtdsweep {VERSION} (numerics {NUMERICS}) on Python {sys.version_info[0]}.{sys.version_info[1]}"


def write_parcel(path: Path, sweep: Sweep, registry: Registry, settings: Settings) -> None:
    """What a user's files define travels ready built, so the head needs none of the files that they read."""
    on_head = replace(settings, address="auto" if settings.executor == "ray" else None)
    contents = pickle_for_workers((sweep, on_head, registry.own(sweep)), "this sweep's code")
    path.write_bytes(f"{_MADE_BY}\n".encode() + pickle.dumps(built_in_versions()) + contents)


def run_parcel(path: Path) -> Results:
    from gtdsweep.run.driver import raise_for_failures, run_sweep

    with path.open("rb") as file:
        if (sender := file.readline().decode().strip()) != _MADE_BY:
            raise RunError(f"The head has {_MADE_BY}. Install {sender} on every node.")
        if differences := dict(pickle.load(file).items() - built_in_versions().items()):
            raise RunError(
                f"The head has another version of the {', '.join(sorted(differences))}. "
                "Install the same gtdsweep on every node."
            )
        sweep, settings, own = pickle.load(file)
    record = Record(Path.home() / HEAD_STORE, sweep.name)
    results = run_sweep(sweep, Registry(sweep.metrics, own), record, settings)
    raise_for_failures(record)
    return results
