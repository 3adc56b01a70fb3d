"""Runs a turn's coroutine on the shared loop, while the turn's own thread does its blocking errands."""

from __future__ import annotations

import asyncio
import queue
import time
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

from turnkeeper_workers.engine.loops import Loop
from turnkeeper_workers.engine.outcomes import Outcome
from turnkeeper_workers.engine.threads import Job, perform

T = TypeVar("T")

_LOOK_SECONDS = 1.0


class Bridge:
    def __init__(self, loop: Loop) -> None:
        self.loop = loop
        self.quiet_since = time.monotonic()
        """When the last errand was done."""
        self._given_up = False
        self._errands: queue.SimpleQueue[Job | None] = queue.SimpleQueue()

    async def errand(self, work: Callable[..., T], *args: Any) -> T:
        """Errands are done in order, and one that was asked for is done even if its caller is cancelled."""
        if self._given_up:
            raise asyncio.CancelledError
        future: Future[T] = Future()
        self._errands.put((future, partial(work, *args)))
        waiter = asyncio.wrap_future(future)
        waiter.add_done_callback(lambda done: done.cancelled() or done.exception())
        return await asyncio.shield(waiter)

    def run(self, play: Coroutine[Any, Any, Outcome], give_up: Callable[[], Outcome | None]) -> Outcome:
        """`give_up` is asked after each quiet second, for when the coroutine cannot end by itself."""
        played = asyncio.run_coroutine_threadsafe(play, self.loop.loop)
        played.add_done_callback(lambda _: self._errands.put(None))
        while True:
            with suppress(queue.Empty):
                if (job := self._errands.get(timeout=_LOOK_SECONDS)) is None:
                    return played.result()
                perform(*job)
                self.quiet_since = time.monotonic()
                continue
            if outcome := give_up():
                self._given_up = True
                played.cancel()
                return outcome
