"""A run's own sessions with its agents' MCP servers."""

from __future__ import annotations

import asyncio
import copy
from collections.abc import Iterable
from contextlib import AsyncExitStack

from agents.mcp import MCPServer

from turnkeeper.errors import InvalidInput
from turnkeeper_workers.kinds.openai_agents.graph import AnyAgent


class ServerUnreachable(Exception):
    """An MCP server is down, or slow to start. The turn is retried."""


async def connect(team: Iterable[AnyAgent], stack: AsyncExitStack) -> None:
    """Give these copies sessions that last as long as the stack. Agents that share a server share its session."""
    opened: dict[int, MCPServer] = {}
    for agent in team:
        for server in agent.mcp_servers:
            if id(server) not in opened:
                opened[id(server)] = await open_session(server, stack)
        agent.mcp_servers = [opened[id(server)] for server in agent.mcp_servers]


async def open_session(server: MCPServer, stack: AsyncExitStack) -> MCPServer:
    """The task that calls this has to close the stack, as the MCP client's cancel scopes demand."""
    own = _unconnected_copy(server)
    stack.push_async_callback(own.cleanup)
    try:
        await own.connect()  # type: ignore[no-untyped-call]
    except Exception as error:
        raise ServerUnreachable(f'The MCP server "{server.name}" did not answer: {error}') from error
    return own


def _unconnected_copy(server: MCPServer) -> MCPServer:
    """A server object is its settings and its one session, and its constructor's arguments cannot be read back."""
    if getattr(server, "session", None) is not None:
        raise InvalidInput(f'The MCP server "{server.name}" is connected. Leave that to the run, which needs its own.')
    own = copy.copy(server)
    for name, value in vars(server).items():
        if isinstance(value, asyncio.Lock | AsyncExitStack):
            setattr(own, name, type(value)())
        elif isinstance(value, dict | list | set):
            setattr(own, name, copy.copy(value))
    return own
