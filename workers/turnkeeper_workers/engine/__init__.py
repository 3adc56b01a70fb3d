"""Moves runs of any kind, one turn at a time."""
