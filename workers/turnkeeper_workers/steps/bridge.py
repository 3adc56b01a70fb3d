"""Runs a turn's coroutine on the shared loop, while the turn's own thread does its blocking errands."""

from __future__ import annotations

import asyncio
import queue
import threading
import time
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

from turnkeeper.store.turn.group_commit import is_stored
from turnkeeper_workers.engine.outcomes import Outcome
from turnkeeper_workers.engine.turn import Changes, Turn
from turnkeeper_workers.steps.event_loops import Loop
from turnkeeper_workers.steps.thread_pool import Work, perform

T = TypeVar("T")

_LOOK_SECONDS = 1.0


class Bridge:
    def __init__(self, loop: Loop, turn: Turn) -> None:
        self.loop = loop
        self._done_at = time.monotonic()
        self._turn = turn
        self._is_over = False
        self._sending = threading.Lock()
        self._errands: queue.SimpleQueue[Work | None] = queue.SimpleQueue()
        self._last: Future[Any] | None = None

    @property
    def quiet_since(self) -> float:
        """When the last errand was done. Time spent waiting for the database counts against nobody's code."""
        return time.monotonic() if self._last and not self._last.done() else self._done_at

    @property
    def _is_idle(self) -> bool:
        return not self._is_over and (self._last is None or self._last.done())

    async def errand(self, work: Callable[..., T], *args: Any) -> T:
        """Errands are done in order, and one that was asked for is done even if its caller is cancelled."""
        if self._is_over:
            raise asyncio.CancelledError
        await self.loop.until_done(future := self._ask(partial(work, *args)))
        return future.result()

    async def save(self, changes: Changes) -> None:
        """Store progress, in order with the errands. A plain write goes straight to its batch."""
        with self._sending:
            sending = self._turn.save_soon(changes) if self._is_idle else None
        if sending is None:
            await self.errand(self._turn.save, changes)
            return
        self._last = sending.reply
        await self.loop.until_done(sending.reply)
        self._done_at = time.monotonic()
        if not is_stored(sending.reply):
            await self.errand(self._turn.finish_saving, sending)

    def hold(self, changes: Changes) -> bool:
        """Leave a write for a commit that is only moments away. False means that it has to be saved."""
        with self._sending:
            return self._is_idle and self._turn.hold(changes)

    async def is_stopped(self) -> bool:
        """Ask before an effect. Whatever came before is then stored."""
        if self._turn.held:
            await self.errand(self._turn.save_held)
        return not self._turn.surely_held and await self.errand(self._turn.stopped) is not None

    def run(self, play: Coroutine[Any, Any, Outcome], give_up: Callable[[], Outcome | None]) -> Outcome:
        """`give_up` is asked after each quiet second, for when the coroutine cannot end by itself."""
        played = asyncio.run_coroutine_threadsafe(play, self.loop.loop)
        played.add_done_callback(lambda _: self._errands.put(None))
        try:
            return self._serve(played, give_up)
        finally:
            # The commit comes next, and a tool that was left behind must not get a write in ahead of it.
            with self._sending:
                self._is_over = True
            played.cancel()

    def _ask(self, work: Callable[[], T]) -> Future[T]:
        future: Future[T] = Future()
        with self._sending:
            self._last = future
            self._errands.put((future, work))
        return future

    def _serve(self, played: Future[Outcome], give_up: Callable[[], Outcome | None]) -> Outcome:
        while True:
            with suppress(queue.Empty):
                if (job := self._errands.get(timeout=_LOOK_SECONDS)) is None:
                    return played.result()
                perform(*job)
                self._done_at = time.monotonic()
                continue
            if self._turn.held:  # The commit is not coming soon after all: something blocks the loop.
                self._ask(self._turn.save_held)
            if outcome := give_up():
                return outcome
