"""What every framework's MCP sessions have in common."""

from __future__ import annotations

import asyncio
import copy
from collections.abc import Awaitable, Callable
from typing import Any

_METHOD_NOT_FOUND = -32601


def unconnected_copy(client: Any) -> Any:
    """Of a FastMCP client. Its own `new` would share the transport, and with that a stdio server's process."""
    from fastmcp.client.transports.config import MCPConfigTransport
    from fastmcp.client.transports.stdio import StdioTransport

    own, transport = client.new(), client.transport
    own.transport = copy.copy(transport)
    if isinstance(transport, StdioTransport):
        arguments = (transport.command, transport.args, transport.env, transport.cwd)
        StdioTransport.__init__(own.transport, *arguments, keep_alive=False, log_file=transport.log_file)
    elif isinstance(transport, MCPConfigTransport):
        MCPConfigTransport.__init__(own.transport, transport.config, transport.name_as_prefix)
    return own


async def answers(ping: Callable[[], Awaitable[object]]) -> bool:
    """An MCP client says that it is connected even after its server has gone. A server that is busy is alive."""
    try:
        await asyncio.wait_for(ping(), 1)
    except TimeoutError:
        return True
    except Exception as error:
        return getattr(getattr(error, "error", None), "code", None) == _METHOD_NOT_FOUND
    return True
