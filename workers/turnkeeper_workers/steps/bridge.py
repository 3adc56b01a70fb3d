"""Runs a turn's coroutine on the shared loop, while the turn's own thread does its blocking errands."""

from __future__ import annotations

import asyncio
import queue
import time
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from functools import partial
from typing import Any, TypeVar

from turnkeeper_workers.engine.outcomes import Outcome
from turnkeeper_workers.engine.turn import Changes, Turn
from turnkeeper_workers.steps.event_loops import Loop
from turnkeeper_workers.steps.thread_pool import Work, perform

T = TypeVar("T")

_LOOK_SECONDS = 1.0


class Bridge:
    def __init__(self, loop: Loop, turn: Turn) -> None:
        self.loop = loop
        self.quiet_since = time.monotonic()
        """When the last errand was done. Time spent waiting for the database counts against nobody's code."""
        self._turn = turn
        self._is_over = False
        self._errands: queue.SimpleQueue[Work | None] = queue.SimpleQueue()

    def ask(self, work: Callable[..., T], *args: Any) -> Future[T]:
        """Errands are done in order, and one that was asked for is done even if nobody waits for it."""
        future: Future[T] = Future()
        self._errands.put((future, partial(work, *args)))
        return future

    async def errand(self, work: Callable[..., T], *args: Any) -> T:
        if self._is_over:
            raise asyncio.CancelledError
        try:
            return await asyncio.shield(asyncio.wrap_future(self.ask(work, *args)))
        except Exception:
            if self._turn.lease.stopped:  # The turn is over, which is nothing for the user's code to handle.
                raise asyncio.CancelledError from None
            raise

    async def save(self, changes: Changes) -> None:
        await self.errand(self._turn.save, changes)

    async def is_stopped(self) -> bool:
        """Ask before an effect."""
        return not self._turn.surely_held and await self.errand(self._turn.stopped) is not None

    def run(self, play: Coroutine[Any, Any, Outcome], give_up: Callable[[], Outcome | None]) -> Outcome:
        """`give_up` is asked once a second, for when the coroutine cannot end by itself."""
        played = asyncio.run_coroutine_threadsafe(play, self.loop.loop)
        played.add_done_callback(lambda _: self._errands.put(None))
        try:
            return self._serve(played, give_up)
        finally:
            self._is_over = True
            played.cancel()

    def _serve(self, played: Future[Outcome], give_up: Callable[[], Outcome | None]) -> Outcome:
        look_at = time.monotonic() + _LOOK_SECONDS
        while True:
            try:
                errand = self._errands.get(timeout=max(look_at - time.monotonic(), 0))
            except queue.Empty:
                if outcome := give_up():
                    return outcome
                look_at = time.monotonic() + _LOOK_SECONDS
                continue
            if errand is None:
                return played.result()
            began = time.monotonic()
            perform(*errand)
            self.quiet_since = time.monotonic()
            look_at += self.quiet_since - began
