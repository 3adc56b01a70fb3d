"""Stores a response's text as events while it is being written."""

from __future__ import annotations

import asyncio
import re
import time
from collections.abc import AsyncIterable, AsyncIterator
from contextlib import suppress
from typing import Any

from pydantic_ai import AgentStreamEvent, PartDeltaEvent, PartStartEvent, RunContext, TextPart, TextPartDelta

from turnkeeper.redaction import redact
from turnkeeper_workers.engine.turn import Changes, Superseded, Turn
from turnkeeper_workers.kinds.pydantic_ai.run_state import EventHandler
from turnkeeper_workers.steps.bridge import Bridge

_GATHER_SECONDS = 0.05
_QUIET_SECONDS = 0.3
# A secret can be recognised only whole, so the last word waits for its end or for a pause.
_UNFINISHED_WORD = re.compile(r"[!-~]{0,256}\Z")


class Draft:
    """The text of one attempt at one response."""

    def __init__(self, turn: Turn, bridge: Bridge, number: int, handler: EventHandler | None) -> None:
        self.text = ""
        self._turn = turn
        self._bridge = bridge
        self._number = number
        self._handler = handler
        self._sent = 0
        self._grew_at = 0.0

    async def handle(self, ctx: RunContext[Any], events: AsyncIterable[AgentStreamEvent]) -> None:
        sender, noted = asyncio.create_task(self._send()), self._noting(events)
        try:
            if self._handler:
                await self._handler(ctx, noted)
            async for _ in noted:
                pass
        finally:
            sender.cancel()

    def rest(self) -> list[tuple[str, dict[str, Any]]]:
        """The event for the text that has not been stored yet."""
        return self._delta(len(self.text))

    async def _noting(self, events: AsyncIterable[AgentStreamEvent]) -> AsyncIterator[AgentStreamEvent]:
        async for event in events:
            if isinstance(event, PartStartEvent) and isinstance(event.part, TextPart):
                self.text, self._grew_at = self.text + event.part.content, time.monotonic()
            elif isinstance(event, PartDeltaEvent) and isinstance(event.delta, TextPartDelta):
                self.text, self._grew_at = self.text + event.delta.content_delta, time.monotonic()
            yield event

    async def _send(self) -> None:
        while not self._turn.lease.stopped:
            await asyncio.sleep(_GATHER_SECONDS)
            quiet = time.monotonic() - self._grew_at >= _QUIET_SECONDS
            word = None if quiet else _UNFINISHED_WORD.search(self.text, max(self._sent, len(self.text) - 256))
            if events := self._delta(word.start() if word else len(self.text)):
                with suppress(Superseded):  # The lease has stopped the turn.
                    await self._bridge.save(Changes(events=events, drafting=True))

    def _delta(self, end: int) -> list[tuple[str, dict[str, Any]]]:
        text, self._sent = self.text[self._sent : end], end
        data = {"turn": self._number, "attempt": self._turn.run.epoch, "text": redact(text)}
        return [("text.delta", data)] if text else []
