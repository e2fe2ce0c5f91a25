"""Gymnasium environments: exact where there is a transition table, and otherwise simulated."""
