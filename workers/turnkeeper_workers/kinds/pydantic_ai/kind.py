"""The agents that a worker has, and what it keeps of their runs between turns."""

from __future__ import annotations

import asyncio
import threading
import time
import weakref
from collections import OrderedDict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from pydantic_ai.capabilities import AbstractCapability

from turnkeeper.settings import Settings
from turnkeeper_workers.engine.outcomes import NextTurn, Outcome
from turnkeeper_workers.engine.turn import Turn
from turnkeeper_workers.kinds.config import AgentConfig
from turnkeeper_workers.kinds.pydantic_ai.openings import Opening
from turnkeeper_workers.kinds.pydantic_ai.sessions import Sessions, opening_toolsets
from turnkeeper_workers.kinds.pydantic_ai.turn import AgentTurn, Host, Memory
from turnkeeper_workers.steps.bridge import Bridge
from turnkeeper_workers.steps.event_loops import Loops

_REMEMBERED_BYTES = 16 * 2**20
"""Of JSON. Parsed, it takes a few times as much."""
_REMEMBERED_SECONDS = 60
"""A run that has not come back by then has gone to another worker."""


class Agents:
    def __init__(
        self,
        configs: Mapping[str, AgentConfig],
        settings: Settings,
        loops: Loops,
        *,
        remember: bool = True,
        capabilities: Sequence[AbstractCapability[Any]] = (),
    ) -> None:
        openings = weakref.WeakSet[Opening]() if remember else None
        self._host = Host(configs, settings, Sessions(loops.home.loop), loops.threads, capabilities, openings)
        self._loops = loops
        self._memories = Memories(_REMEMBERED_BYTES if remember else 0)

    def step(self, turn: Turn) -> Outcome:
        memory = self._memories.take(turn.run.id) or Memory(turn.read(["input"])["input"])
        loop = self._loops.pick()
        if loop is not self._loops.home and opening_toolsets(self._host.agents[turn.run.name].agent):
            loop = self._loops.home  # An open session cannot move.
        outcome = AgentTurn(turn, self._host, memory, Bridge(loop, turn)).play()
        if isinstance(outcome, NextTurn):
            self._memories.keep(turn.run.id, memory)
        return outcome

    def close(self) -> None:
        with suppress(TimeoutError):
            asyncio.run_coroutine_threadsafe(self._close(), self._loops.home.loop).result(5)
        self._loops.close()

    async def _close(self) -> None:
        here = [each for each in self._host.openings or () if each.task.get_loop() is self._loops.home.loop]
        await asyncio.gather(*(each.task for each in here if each.close()), return_exceptions=True)
        await self._host.sessions.close()


class Memories:
    """A turn takes its run's memory out, so no two turns share one, and one that ends badly leaves none."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._kept: OrderedDict[str, tuple[Memory, int, float]] = OrderedDict()
        self._bytes = 0
        self._lock = threading.Lock()

    def take(self, run_id: str) -> Memory | None:
        with self._lock:
            memory, size, _ = self._kept.pop(run_id, (None, 0, 0))
            self._bytes -= size
        return memory

    def keep(self, run_id: str, memory: Memory) -> None:
        size = len(memory.input) + memory.history.size
        with self._lock:
            self._bytes += size - self._kept.pop(run_id, (None, 0))[1]
            self._kept[run_id] = memory, size, (now := time.monotonic())
            while self._kept and (self._bytes > self._limit or now - self._oldest() > _REMEMBERED_SECONDS):
                self._bytes -= self._kept.popitem(last=False)[1][1]

    def _oldest(self) -> float:
        return next(iter(self._kept.values()))[2]
