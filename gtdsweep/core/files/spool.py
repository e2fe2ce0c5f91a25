"""Bytes that may not fit in memory together, kept until their owner goes."""

import weakref
from os import SEEK_END
from tempfile import SpooledTemporaryFile

_BYTES_IN_MEMORY = 200_000_000


class Spool:
    def __init__(self) -> None:
        self._file = SpooledTemporaryFile(_BYTES_IN_MEMORY)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._spans: dict[object, tuple[int, int]] = {}

    def __contains__(self, key: object) -> bool:
        return key in self._spans

    def __setitem__(self, key: object, contents: bytes) -> None:
        self._spans[key] = self._file.seek(0, SEEK_END), len(contents)
        self._file.write(contents)

    def __getitem__(self, key: object) -> bytes:
        start, size = self._spans[key]
        self._file.seek(start)
        return self._file.read(size)
