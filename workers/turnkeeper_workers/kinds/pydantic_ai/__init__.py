"""Pydantic AI's agents, stepped one model request at a time."""
