"""Keeps agents open between turns, so that HTTP connections and MCP sessions are reused."""

from __future__ import annotations

import asyncio
import contextvars
import logging
from dataclasses import dataclass, field
from typing import Any

from pydantic_ai import AbstractToolset

from turnkeeper.redaction import redact
from turnkeeper_workers.agent.config import AnyAgent

log = logging.getLogger("turnkeeper")


@dataclass
class _Session:
    opened: asyncio.Event = field(default_factory=asyncio.Event)
    closing: asyncio.Event = field(default_factory=asyncio.Event)


class Sessions:
    """They live on the home loop. A turn on another loop opens and closes what it needs by itself."""

    def __init__(self, home: asyncio.AbstractEventLoop) -> None:
        self._home = home
        self._open: dict[int, _Session] = {}
        self._keepers: set[asyncio.Task[None]] = set()

    async def hold(self, agent: AnyAgent) -> None:
        if asyncio.get_running_loop() is not self._home:
            return
        if (session := self._open.get(id(agent))) is None:
            session = self._open[id(agent)] = _Session()
            keeper = asyncio.create_task(self._keep(agent, session), context=contextvars.Context())
            self._keepers.add(keeper)
            keeper.add_done_callback(self._keepers.discard)
        await session.opened.wait()

    def reopen(self, agent: AnyAgent) -> None:
        """Let go of a session that may have broken. It closes when the turns that use it have ended."""
        if asyncio.get_running_loop() is self._home and has_sessions(agent) and id(agent) in self._open:
            self._open.pop(id(agent)).closing.set()

    async def close(self) -> None:
        for session in self._open.values():
            session.closing.set()
        await asyncio.gather(*self._keepers)

    async def _keep(self, agent: AnyAgent, session: _Session) -> None:
        try:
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


def has_sessions(agent: AnyAgent) -> bool:
    """Whether a toolset of the agent opens something, as an MCP server's does."""
    leaves: list[AbstractToolset[Any]] = []
    for toolset in agent.toolsets:
        toolset.apply(leaves.append)
    return any(type(leaf).__aenter__ is not AbstractToolset.__aenter__ for leaf in leaves)
