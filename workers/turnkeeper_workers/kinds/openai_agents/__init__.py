"""Runs an unchanged agent of the OpenAI Agents SDK."""
