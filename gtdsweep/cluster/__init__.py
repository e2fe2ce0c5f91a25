"""Sweeps whose driver runs on a cluster: sending them there, and bringing their results home."""
