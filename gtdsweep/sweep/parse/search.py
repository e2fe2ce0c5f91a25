"""`search.samples` and `search.seed`: the points that are drawn from distributions."""

from dataclasses import dataclass


@dataclass(frozen=True)
class SearchKeys:
    samples: int | None
    seed: int
