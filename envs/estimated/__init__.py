"""Errors that are estimated from sampled rows, for problems with no model."""
