"""The agent, with a tool that waits for a person's approval."""

from pydantic_ai import Tool

from scripted.pydantic_agent import build_agent, fetch

agent = build_agent(Tool(fetch, requires_approval=True))
