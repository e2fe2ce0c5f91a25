"""Sweeps whose driver runs on a cluster: sending them there, and bringing their results home."""

from gtdsweep.cluster.detach import submit_detached

__all__ = ["submit_detached"]
