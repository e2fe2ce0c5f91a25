"""Selection and statistics over a stored sweep."""

from gtdsweep.results.results import Results

__all__ = ["Results"]
