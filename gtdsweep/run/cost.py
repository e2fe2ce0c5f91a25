"""The costs have moved to the worker."""

from gtdsweep.worker.cost import Work, dense_shares, work_of

__all__ = ["Work", "dense_shares", "work_of"]
