"""A run's own sessions with the MCP servers of the tools that `langchain.mcp` has made."""

from __future__ import annotations

import asyncio
import inspect
from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack
from dataclasses import dataclass, field
from typing import Any

from langchain_core.tools import BaseTool

from turnkeeper_workers.steps import mcp
from turnkeeper_workers.steps.run_resources import RunResources

_shared: dict[int, _Connection] = {}
"""By the id of a client."""


@dataclass
class Sessions:
    resources: RunResources
    tools: Sequence[BaseTool]
    """All of the graph's."""
    shared: Sequence[Any]
    """The adapters or clients whose session all runs use."""
    _opening: asyncio.Lock = field(default_factory=asyncio.Lock)

    async def connect(self, tool: BaseTool) -> BaseTool:
        """The same tool, on the run's session. Any other tool is returned as it is."""
        if (client := _client_of(tool)) is None:
            return tool
        from langchain.mcp import as_langchain_tool

        async with self._opening:
            remade: Any = await as_langchain_tool(_captured(tool)["tool"], await self._open(client))
        return tool.model_copy(update={"coroutine": remade.coroutine})

    async def _open(self, client: Any) -> Any:
        async def make() -> AbstractAsyncContextManager[Any]:
            return _Connection(client)

        name = f"MCPAdapter {min(each.name for each in self.tools if _client_of(each) is client)}"
        if any(client is getattr(each, "client", each) for each in self.shared):
            return await self.resources.share(name, _shared.setdefault(id(client), _Connection(client)), _is_alive)
        return await self.resources.hold(name, make, _is_alive)


def _captured(tool: BaseTool) -> Any:
    """Such a tool is a function that has captured its client and the server's description of it."""
    function: Any = getattr(tool, "coroutine", None)
    is_mcp = inspect.isfunction(function) and function.__module__.startswith("langchain.mcp.")
    return inspect.getclosurevars(function).nonlocals if is_mcp else None


def _client_of(tool: BaseTool) -> Any:
    return None if (captured := _captured(tool)) is None else captured["client"]


def _members(client: Any) -> dict[str, Any]:
    """A ClientGroup has several."""
    return dict(getattr(client, "clients", {"": client}))


class _Connection:
    """Always through a copy, since the client itself may be tied to the event loop that listed its tools."""

    def __init__(self, client: Any) -> None:
        self._client, self._stack = client, AsyncExitStack()

    async def __aenter__(self) -> Any:
        members = {name: mcp.unconnected_copy(each) for name, each in _members(self._client).items()}
        async with AsyncExitStack() as stack:
            for member in members.values():
                stack.push_async_callback(member.close)
            own = type(self._client)(members) if hasattr(self._client, "clients") else members[""]
            await stack.enter_async_context(own)
            self._stack = stack.pop_all()
        return own

    async def __aexit__(self, *_: object) -> None:
        await self._stack.aclose()


async def _is_alive(client: Any) -> bool:
    return all([await mcp.answers(each.ping) for each in _members(client).values()])
