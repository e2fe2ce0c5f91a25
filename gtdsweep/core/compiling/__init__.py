"""Compiling with numba: cached machine code, and vector instructions."""
