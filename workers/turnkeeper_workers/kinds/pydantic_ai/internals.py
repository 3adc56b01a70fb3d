"""The names of Pydantic AI that have no public equal, and those that only some of its versions have."""

from __future__ import annotations

import asyncio
from typing import Any

from pydantic_ai.toolsets import DynamicToolset

__all__ = ["DynamicToolset"]

_START_SECONDS = 60
_DEFAULT_START_SECONDS = 5


def forget_session(toolset: Any) -> None:
    """For a copy of an MCP toolset. Many may start at once on a worker, so its server gets longer than the default."""
    vars(toolset).pop("_enter_lock", None)
    toolset._running_count, toolset._exit_stack = 0, None
    if getattr(toolset.client, "_init_timeout", None) == _DEFAULT_START_SECONDS:
        toolset.client._init_timeout = _START_SECONDS


def bind_to_this_loop(provider: Any) -> None:
    """An HTTP client's connections work only on the loop that made them, so another loop needs a new client."""
    if getattr(provider, "_own_http_client", None) and provider._http_client_factory:
        if getattr(provider, "_own_client_loop", None) not in (None, asyncio.get_running_loop()):
            provider._own_http_client = provider._http_client_factory()
            provider._set_http_client(provider._own_http_client)
        provider._own_client_loop = asyncio.get_running_loop()
