"""A user's own function as a feature map."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from gtdsweep.core.exceptions import InputError
from gtdsweep.core.sparse import Features, as_csr, concatenate, is_sparse, most_active
from gtdsweep.core.transitions import as_numbers
from gtdsweep.core.user_code.blame import blame_user
from gtdsweep.core.user_code.inspection.opened_files import files_read
from gtdsweep.core.user_code.snapshot import Snapshot
from gtdsweep.core.values import MAX_MAGNITUDE
from gtdsweep.envs.definition import digest_arrays_of
from gtdsweep.envs.features.maps import FeatureMap
from gtdsweep.envs.features.space import Space

_TRIED_OBSERVATIONS = 200
_ROUNDING = 1e-5  # a function in float32 may round differently in another batch


@dataclass(frozen=True, eq=False)
class OwnFeatures(FeatureMap):
    code: Snapshot
    first_rows: Features  # on some observations, which show their width and whether they are sparse
    files: tuple[str, ...]  # digests of those that it read
    examples: np.ndarray  # a few of those observations
    sample_size: int  # for a log, its rows

    @classmethod
    def tried_on(cls, sample: np.ndarray, space: Space, code: Snapshot) -> "OwnFeatures":
        """Every process has its own copy of the function, and batches of its own, so all must agree."""
        observations = sample[:: -(-len(sample) // _TRIED_OBSERVATIONS)]
        with files_read() as files:
            rows = _rows(code, code.load(), observations)
        examples, half = observations[:: len(observations) // 16 + 1].copy(), len(observations) // 2
        found = cls(replace(space, dtype=sample.dtype), code, rows, tuple(files), examples, len(sample))
        later, earlier = found(observations[half:][::-1])[::-1], found(observations[: max(half, 1)])
        if abs(concatenate([earlier[:half], later]) - rows).max() > _ROUNDING * abs(rows).max():
            raise InputError(
                f"{code.name} gives an observation other features in another batch or order. It must not "
                "scale by the batch, draw random numbers, or fill a table as it goes, as an index hash table "
                "does. Use fixed ranges, and hash into a fixed size."
            )
        return found

    @property
    def width(self) -> int:
        return self.first_rows.shape[1]

    @property
    def active(self) -> int | None:
        return max(most_active(self.first_rows), 1) if is_sparse(self.first_rows) else None

    @property
    def identity(self) -> object:
        return self.code.digest, self.files, digest_arrays_of({"rows": self.first_rows.astype(np.float32)})

    def __call__(self, observations: np.ndarray) -> Features:
        rows = _rows(self.code, self._function, observations)
        if rows.shape[1] != self.width or is_sparse(rows) != is_sparse(self.first_rows):
            raise InputError(
                f"{self.code.name} must always give {self.width:,} {'sparse' if self.active else 'dense'} "
                f"features, but it gave {rows.shape[1]:,} {'sparse' if is_sparse(rows) else 'dense'} ones."
            )
        return rows

    @cached_property
    def _function(self) -> Any:
        return self.code.load()

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_function"}


def _rows(code: Snapshot, function: Any, observations: np.ndarray) -> Features:
    name = code.name
    with blame_user(f"Computing features with {name}", function), code.watched():
        given = function(observations.copy())
    rows = as_csr(name, given) if is_sparse(given) else np.array(as_numbers(f"What {name} returns", given))
    if rows.ndim != 2 or rows.shape[0] != len(observations) or not rows.shape[1]:
        raise InputError(
            f"{name} must return a row of features for each of a batch of observations. For a batch of the "
            f"shape {observations.shape} it returned the shape {rows.shape}."
        )
    if not (np.abs(rows.data if is_sparse(rows) else rows) <= MAX_MAGNITUDE).all():
        raise InputError(f"{name} returned a feature that is not finite, or is beyond ±{MAX_MAGNITUDE:g}.")
    return rows
