"""Connections, the schema and notifications."""
