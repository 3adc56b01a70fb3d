"""Keeps agents open between turns, so that HTTP connections and MCP sessions are reused."""

from __future__ import annotations

import asyncio
import contextvars
import logging
from dataclasses import dataclass, field
from typing import Any

from pydantic_ai import AbstractToolset
from pydantic_ai.agent import AbstractAgent
from pydantic_ai.models import Model
from pydantic_ai.models.fallback import FallbackModel
from pydantic_ai.models.wrapper import WrapperModel

from turnkeeper.redaction import redact
from turnkeeper_workers.steps.event_loops import Loops

AnyAgent = AbstractAgent[Any, Any]

_CLOSING_LOOKS = 200
_METHOD_NOT_FOUND = -32601

log = logging.getLogger("turnkeeper")


@dataclass
class _Session:
    toolsets: list[Any]
    opened: asyncio.Event = field(default_factory=asyncio.Event)
    closing: asyncio.Event = field(default_factory=asyncio.Event)


class Sessions:
    """They live on the home loop. A turn on another loop opens and closes what it needs by itself."""

    def __init__(self, loops: Loops) -> None:
        self._loops = loops
        self._open: dict[int, _Session] = {}
        self._keepers: set[asyncio.Task[None]] = set()
        self._dying: list[Any] = []

    async def hold(self, agent: AnyAgent) -> None:
        if asyncio.get_running_loop() is not self._loops.home.loop:
            return
        if (session := self._open.get(id(agent))) and await _has_died(session) and not session.closing.is_set():
            # Agents can share a toolset, which reconnects only once nobody holds it.
            for key in [key for key, each in self._open.items() if each.toolsets]:
                self._open.pop(key).closing.set()
            self._dying = session.toolsets
        if (session := self._open.get(id(agent))) is None:
            session = self._open[id(agent)] = _Session(opening_toolsets(agent))
            keeper = asyncio.create_task(self._keep(agent, session), context=contextvars.Context())
            self._keepers.add(keeper)
            keeper.add_done_callback(self._keepers.discard)
        await session.opened.wait()

    def bind(self, model: Model) -> None:
        """An HTTP client's connections work only on the loop that made them, so another loop needs a new client.

        A provider has no public way to do that while it is open. It is needed only once code has blocked a loop.
        """
        for each in leaf_models(model) if self._loops.are_several else ():
            if (provider := each.provider) and provider._own_http_client and provider._http_client_factory:
                if provider._own_client_loop not in (None, asyncio.get_running_loop()):
                    provider._own_http_client = provider._http_client_factory()
                    provider._set_http_client(provider._own_http_client)
                provider._own_client_loop = asyncio.get_running_loop()

    async def close(self) -> None:
        for session in self._open.values():
            session.closing.set()
        await asyncio.gather(*self._keepers)

    async def _keep(self, agent: AnyAgent, session: _Session) -> None:
        try:
            for _ in range(_CLOSING_LOOKS if session.toolsets else 0):
                if not any(getattr(toolset, "is_running", False) for toolset in self._dying):
                    break
                await asyncio.sleep(0.05)
            self._dying = []
            async with agent:
                session.opened.set()
                await session.closing.wait()
        except Exception as error:
            # A turn that needs what failed meets the same error. One that names another model does not.
            log.debug("Could not keep %s open: %s", agent.name, redact(str(error)))
        finally:
            session.opened.set()
            if self._open.get(id(agent)) is session:
                del self._open[id(agent)]


def leaf_models(model: Model) -> list[Model]:
    if isinstance(model, FallbackModel):
        return [leaf for each in model.models for leaf in leaf_models(each)]
    return leaf_models(model.wrapped) if isinstance(model, WrapperModel) else [model]


def opening_toolsets(agent: AnyAgent) -> list[Any]:
    """The toolsets that open something, as an MCP server's does."""
    leaves: list[AbstractToolset[Any]] = []
    for toolset in agent.toolsets:
        toolset.apply(leaves.append)
    return [leaf for leaf in leaves if type(leaf).__aenter__ is not AbstractToolset.__aenter__]


async def _has_died(session: _Session) -> bool:
    """An MCP client says that it is connected even after its server has gone. A server that is busy is alive."""
    for toolset in session.toolsets if session.opened.is_set() else ():
        if getattr(toolset, "is_running", False) and hasattr(toolset, "client"):
            try:
                await asyncio.wait_for(toolset.client.ping(), 1)
            except TimeoutError:
                continue
            except Exception as error:
                if getattr(getattr(error, "error", None), "code", None) != _METHOD_NOT_FOUND:
                    return True
    return False
