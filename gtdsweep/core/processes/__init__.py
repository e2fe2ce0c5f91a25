"""Child processes, Ctrl-C, and the cores and memory that this machine has."""
