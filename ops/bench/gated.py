"""The scripted agent, with a tool that waits for a person's approval."""

from pydantic_ai import Tool

from script import fetch
from scripted import build_agent

agent = build_agent(Tool(fetch, requires_approval=True), name="gated")
