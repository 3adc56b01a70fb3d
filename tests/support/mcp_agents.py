"""A scripted agent with the notes server: at MCP_URL, or else over stdio."""

import os
import sys
from pathlib import Path

from fastmcp import Client
from fastmcp.client.transports import StdioTransport
from pydantic_ai import Agent, Tool
from pydantic_ai.mcp import MCPToolset

from support import scripted

SERVER = str(Path(__file__).with_name("mcp_server.py"))


def over_stdio(**environment):
    return MCPToolset(StdioTransport(sys.executable, [SERVER], env=environment))


def over_http(url):
    return MCPToolset(Client(url, mode="legacy"))  # The protocol's later version has no sessions.


def with_toolsets(*toolsets, **options):
    guarded = Tool(scripted.work, name="guarded", requires_approval=True)
    return Agent(scripted.agent.model, name="notes", tools=[scripted.work, guarded], toolsets=toolsets, **options)


agent = with_toolsets(over_http(url) if (url := os.environ.get("MCP_URL")) else over_stdio())
