"""Where a sweep has been tracked, so that renaming or deleting it can follow it there."""

import os
import secrets
from pathlib import Path
from typing import NamedTuple

from gtdsweep.store.contents import TRACKERS
from gtdsweep.store.formats import Json, read_json, write_json
from gtdsweep.store.record import Record
from gtdsweep.tracking.content import names
from gtdsweep.tracking.destination import VARIABLE, Destination, variable_fault
from gtdsweep.tracking.stamp import saved_fingerprint


class Place(NamedTuple):
    """A colleague's sweep may have the same name, so an experiment must have one of the tags in `proofs`."""

    destination: Destination
    proofs: (
        list[tuple[str, str | None]] | None
    )  # a tag may have to be absent; the store's own database needs none


class Places:
    """A file in the sweep's folder, which holds no password. `owner` marks the sweep's experiments."""

    def __init__(self, record: Record) -> None:
        self._record, self._own = record, Destination.of_store(record.store)
        self._path = record.folder / TRACKERS
        saved = read_json(self._path) if self._path.exists() else {}
        # Earlier versions kept no such file and marked no owner. Their last update's fingerprint serves.
        self._fingerprint = saved.get("fingerprint") if saved else saved_fingerprint(record)
        if saved and self._is_copy(saved):
            saved, self._fingerprint = {}, None
        self.owner: str = saved.get("owner") or secrets.token_hex(8)
        self._uris: list[str] = saved.get("uris", [])

    def add(self, destination: Destination) -> None:
        if destination != self._own and destination.public_uri not in self._uris:
            self._uris.append(destination.public_uri)
        self.save()

    def save(self) -> None:
        store = str(self._record.store)
        write_json(self._path, owner=self.owner, store=store, uris=self._uris, fingerprint=self._fingerprint)

    def all(self, tracking_uri: str | None = None) -> list[Place]:
        """The store's own database comes last, as it is the least likely to fail."""
        proofs: list[tuple[str, str | None]] = [(names.OWNER, self.owner)]
        proofs += [(names.FINGERPRINT, self._fingerprint)] * bool(self._fingerprint)
        places = [Place(Destination.parse(uri), proofs) for uri in self._uris]
        if os.environ.get(VARIABLE) and not variable_fault():
            usual = Destination.choose(None, self._record.store)
            if self._fingerprint or any(usual.address == each.address for each, _ in places):
                places.append(Place(usual, proofs))
        if tracking_uri:
            places.append(Place(Destination.parse(tracking_uri), [*proofs, (names.OWNER, None)]))
        latest = {place.destination.address: place for place in [*places, Place(self._own, None)]}
        return [
            place
            for place in latest.values()
            if place.destination.kind != "sqlite" or Path(place.destination.address).exists()
        ]

    def _is_copy(self, saved: Json) -> bool:
        """Whether the sweep is still in the store that tracked it, which then keeps its experiments."""
        origin = Path(saved["store"])
        return origin != self._record.store and any(
            saved["owner"].encode() in path.read_bytes() for path in origin.glob(f"sweeps/*/{TRACKERS}")
        )
