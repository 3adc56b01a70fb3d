"""The agent under another name, for a limit to hold."""

from scripted import OTHER
from scripted.pydantic_agent import build_agent

agent = build_agent(name=OTHER)
