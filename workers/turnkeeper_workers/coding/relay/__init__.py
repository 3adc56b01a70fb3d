"""Connects the spools and workspaces of a host to the database."""
