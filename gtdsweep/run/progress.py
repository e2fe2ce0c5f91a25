"""The progress of a sweep's cells."""

from gtdsweep.core.progress import Bar


class Progress(Bar):
    _diverged = 0

    def advance(self, cells: int, diverged: int, work: float) -> None:
        self._diverged += diverged
        self.add(cells, work)

    def _counts(self) -> str:
        return f"{super()._counts()}, {self._diverged:,} diverged"
