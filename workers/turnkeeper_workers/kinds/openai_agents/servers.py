"""A run's own sessions with its agents' MCP servers."""

from __future__ import annotations

import asyncio
import copy
import re
from collections.abc import AsyncIterator, Iterable, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager
from typing import Any

from agents import UserError
from agents.mcp import MCPServer

from turnkeeper_workers.kinds.openai_agents import graph
from turnkeeper_workers.steps import mcp
from turnkeeper_workers.steps.provider_errors import ServerUnreachable
from turnkeeper_workers.steps.run_resources import RunResources

_UNREACHABLE = re.compile(r"Could not reach|Connection timeout|HTTP error (408|429|5\d\d)")
"""The SDK drops the cause of such an error, since a URL may hold a secret."""


async def of_run(
    agent: graph.AnyAgent, root: graph.AnyAgent, resources: RunResources, shared: Sequence[Any]
) -> list[MCPServer]:
    """Agents of one run that have the same server share its session."""
    places = [id(server) for each in graph.reachable(root) for server in each.mcp_servers]

    async def opened(server: Any) -> Any:
        async def make() -> AbstractAsyncContextManager[MCPServer]:
            return _connected(_unconnected_copy(server))

        name = f"{type(server).__name__} {places.index(id(server))}"
        try:
            if any(server is each for each in shared):
                return await resources.share(name, server, _is_alive)
            return await resources.hold(name, make, _is_alive)
        except UserError as error:
            if _UNREACHABLE.search(str(error)):
                raise ServerUnreachable(name, error) from error
            raise

    return [await opened(server) for server in agent.mcp_servers]


async def connect_for_a_plain_run(team: Iterable[graph.AnyAgent], stack: AsyncExitStack) -> None:
    opened: dict[int, MCPServer] = {}
    for agent in team:
        for server in agent.mcp_servers:
            if id(server) not in opened:
                opened[id(server)] = await stack.enter_async_context(_connected(_unconnected_copy(server)))
        agent.mcp_servers = [opened[id(server)] for server in agent.mcp_servers]


@asynccontextmanager
async def _connected(server: Any) -> AsyncIterator[MCPServer]:
    try:
        await server.connect()
        yield server
    finally:
        await server.cleanup()


async def _is_alive(server: MCPServer) -> bool:
    session = getattr(server, "session", None)
    return session is None or await mcp.answers(session.send_ping)


def _unconnected_copy(server: MCPServer) -> MCPServer:
    """A server object is its settings and its one session, and its constructor's arguments cannot be read back."""
    own = copy.copy(server)
    for name, value in vars(server).items():
        if isinstance(value, asyncio.Lock | AsyncExitStack):
            setattr(own, name, type(value)())
        elif isinstance(value, dict | list | set):
            setattr(own, name, copy.copy(value))
    return own
