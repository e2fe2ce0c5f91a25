"""A module for each line of `KINDS`."""
