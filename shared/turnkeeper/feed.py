"""Reads new events for all of a client's followers: one thread, and one statement for the runs that have changed."""

from __future__ import annotations

import asyncio
import logging
import threading
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Generic, NoReturn, TypeVar

from turnkeeper.store.db.database import Database
from turnkeeper.store.db.notifications import Listener
from turnkeeper.store.db.vault import Vault
from turnkeeper.store.run import events
from turnkeeper.store.run.events import Tail

Signal = TypeVar("Signal", threading.Event, asyncio.Event)

log = logging.getLogger("turnkeeper")


@dataclass
class _Request:
    run_id: str
    after: int
    woken: threading.Event | asyncio.Event
    loop: asyncio.AbstractEventLoop | None
    tail: Tail | None = None
    is_awaited: bool = True


class Follower(Generic[Signal]):
    """Nothing is read for it until it asks, so a slow one piles nothing up."""

    def __init__(self, feed: Feed, run_id: str, woken: Signal) -> None:
        self._feed, self._run_id = feed, run_id
        self._woken: Signal = woken
        self._has_changed = False
        self._request: _Request | None = None

    def wait(self: Follower[threading.Event], after: int, seconds: float) -> Tail | None:
        """What follows `after`, once the run has changed. With None, the caller has to look for itself."""
        with self._asking(after, None) as request:
            self._woken.wait(seconds)
        return request.tail

    async def wait_async(self: Follower[asyncio.Event], after: int, seconds: float) -> Tail | None:
        with self._asking(after, asyncio.get_running_loop()) as request, suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._woken.wait()
        return request.tail

    def note_change(self) -> None:
        with self._feed.lock:
            self._has_changed = True
            self._pass_on()

    @contextmanager
    def _asking(self, after: int, loop: asyncio.AbstractEventLoop | None) -> Iterator[_Request]:
        with self._feed.lock:
            request = self._request = _Request(self._run_id, after, self._woken, loop)
            self._pass_on()
        try:
            yield request
        finally:
            with self._feed.lock:
                self._request, request.is_awaited = None, False
            self._woken.clear()

    def _pass_on(self) -> None:
        if self._has_changed and self._request:
            self._feed.add(self._request)
            self._has_changed, self._request = False, None


class Feed:
    """It only saves work. What it cannot read, each follower reads alone, and so gets only its own error."""

    def __init__(self, database: Database, changes: Listener) -> None:
        self.lock = threading.Condition()
        self._database, self._changes = database, changes
        self._vault = Vault(database.vault.keys, database.vault.blobs, _no_blobs)
        self._due: list[_Request] = []
        self._is_closed = False
        self._thread: threading.Thread | None = None

    @contextmanager
    def following(self, run_id: str, woken: Signal) -> Iterator[Follower[Signal]]:
        """Changes count from now on. Whoever else sets `woken` ends a wait."""
        follower = Follower(self, run_id, woken)
        with self._changes.subscribed(run_id, follower.note_change):
            yield follower

    def add(self, request: _Request) -> None:
        """The caller holds the lock."""
        self._due.append(request)
        if not (self._thread and self._thread.is_alive()):
            self._thread = threading.Thread(target=self._serve, name="turnkeeper-feed", daemon=True)
            self._thread.start()
        self.lock.notify()

    def close(self) -> None:
        with self.lock:
            self._is_closed = True
            self.lock.notify()

    def _serve(self) -> None:
        while True:
            with self.lock:
                self.lock.wait_for(lambda: self._due or self._is_closed)
                if self._is_closed:
                    break
                requests, self._due = self._due, []
            self._read(requests)
            _wake(requests)
        self._database.close()  # A last read may have opened a connection again.

    def _read(self, requests: list[_Request]) -> None:
        try:
            with self._database.connect() as connection:
                tails = events.tails(connection, self._vault, [(each.run_id, each.after) for each in requests])
        except Exception as error:
            log.debug("Reading events for all followers failed: %s", error)
            return
        for request, tail in zip(requests, tails, strict=True):
            request.tail = tail


def _no_blobs() -> NoReturn:
    raise LookupError("Fetching a big value would delay the others.")


def _wake(requests: list[_Request]) -> None:
    """Each event loop is woken once."""
    by_loop = defaultdict(list)
    for request in requests:
        by_loop[request.loop].append(request)
    for loop, its_requests in by_loop.items():
        with suppress(RuntimeError):  # The loop has closed around a reader that was never finished.
            loop.call_soon_threadsafe(_set, its_requests) if loop else _set(its_requests)


def _set(requests: list[_Request]) -> None:
    for request in requests:
        if request.is_awaited:
            request.woken.set()
