"""Mirrors, workspaces and landings, by way of the `git` program."""
