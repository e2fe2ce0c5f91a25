"""Making MLflow follow when a sweep is renamed or deleted."""

from dataclasses import dataclass
from typing import Any

from gtdsweep.core.exceptions import RunError
from gtdsweep.core.notices import notify
from gtdsweep.store.record import Record
from gtdsweep.tracking.places import Place, Places
from gtdsweep.tracking.process import MlflowProcess


@dataclass(frozen=True)
class Follower:
    """Call it as the record's writer, and before the store changes, as only the store knows the trackers."""

    tracking_uri: str | None = None
    store_only: bool = False

    def places(self, record: Record) -> list[Place]:
        return [] if self.store_only else Places(record).all(self.tracking_uri)

    def rename(self, record: Record, new: str) -> None:
        places = [each._replace(proofs=each.proofs | each.signs) for each in self.places(record)]
        for place in places[1:]:  # so that a name which one tracker refuses is taken by none
            _call(place, "rename", old=record.name, new=new, only_check=True)
        for place in places:
            _report(record, place, _call(place, "rename", old=record.name, new=new, only_check=False))

    def delete(self, record: Record) -> None:
        for place in self.places(record):
            _report(record, place, _call(place, "delete", store=str(record.store), name=record.name))


def _call(place: Place, job: str, **arguments: Any) -> str:
    try:
        return MlflowProcess(place.destination).call(job, proofs=place.proofs, **arguments)
    except RunError as error:
        raise RunError(
            f"{error} The store is unchanged. Try again, with --tracking-uri if the tracker needs a "
            "password, or with --store-only to leave MLflow as it is."
        ) from error


def _report(record: Record, place: Place, outcome: str) -> None:
    if outcome:
        notify(f"MLflow: the experiment {record.name!r} in {place.destination.address} {outcome}.")
