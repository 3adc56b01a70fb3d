"""Conversations that outlast their runs."""
