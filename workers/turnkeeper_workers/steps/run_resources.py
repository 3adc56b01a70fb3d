"""Keeps what a run has opened, such as its MCP sessions, open in this process from one turn to the next.

Each has a token in the run's row. That sends the run's turns here, and tells a session that the run still has from one
that it has replaced elsewhere.
"""

from __future__ import annotations

import asyncio
import contextvars
import logging
import secrets
import threading
import time
from collections.abc import Awaitable, Callable, Collection, Mapping
from contextlib import AbstractAsyncContextManager, suppress
from dataclasses import dataclass, field
from typing import Any, TypeVar

from turnkeeper.errors import TurnkeeperError
from turnkeeper.redaction import redact
from turnkeeper.settings import Settings
from turnkeeper_workers.engine.turn import Changes, Turn, actions
from turnkeeper_workers.steps import provider_errors
from turnkeeper_workers.steps.bridge import Bridge
from turnkeeper_workers.steps.event_loops import Loop

T = TypeVar("T")
Make = Callable[[], Awaitable[AbstractAsyncContextManager[T]]]
IsAlive = Callable[[Any], Awaitable[bool]]
StoredTokens = Callable[[Collection[str]], Mapping[str, Mapping[str, str]]]
"""Gives the tokens of those runs that have not ended."""

_CLOSING_SECONDS = 5
_SWEEP_SECONDS = 2

log = logging.getLogger("turnkeeper")


class _Held:
    """One task enters and leaves it, as anyio's cancel scopes demand."""

    def __init__(self, manager: AbstractAsyncContextManager[Any], source: object) -> None:
        self.source, self.token = source, secrets.token_hex(4)
        self.closed = threading.Event()
        self._loop, self._closing = asyncio.get_running_loop(), asyncio.Event()
        self._opened: asyncio.Future[Any] = self._loop.create_future()
        self._keeper = asyncio.create_task(self._keep(manager), context=contextvars.Context())
        self._keeper.add_done_callback(lambda _: self.closed.set())

    async def value(self) -> Any:
        return await asyncio.shield(self._opened)

    async def works(self, is_alive: IsAlive | None) -> bool:
        if self.closed.is_set() or not self._opened.done():
            return not self.closed.is_set()
        return not self._opened.exception() and (is_alive is None or await is_alive(self._opened.result()))

    def close(self) -> None:
        """From any thread."""
        self._loop.call_soon_threadsafe(lambda: self._closing.set() if self._opened.done() else self._keeper.cancel())

    async def _keep(self, manager: AbstractAsyncContextManager[Any]) -> None:
        try:
            async with manager as value:
                self._opened.set_result(value)
                await self._closing.wait()
        except Exception as error:
            if self._opened.done():
                log.warning("A session did not close cleanly: %s", redact(str(error)))
            else:
                self._opened.set_exception(error)
        finally:
            self._opened.cancel()


@dataclass
class _OfRun:
    loop: Loop
    held: dict[str, _Held] = field(default_factory=dict)
    turns: int = 0
    """One that was taken over may still be winding down beside the next."""
    left_at: float = 0


class Resources:
    """All that a process holds. Without `stored`, a run's are closed after each turn."""

    def __init__(self, settings: Settings, stored: StoredTokens | None) -> None:
        self.shared: dict[tuple[int, Loop], _Held] = {}
        self._settings, self._stored = settings, stored
        self._runs: dict[str, _OfRun] = {}
        self._lock = threading.Lock()
        self._closed = threading.Event()
        self._sweeper: threading.Thread | None = None

    def enter(self, run_id: str, loop: Loop) -> _OfRun:
        """The turn has to use the loop of what this returns, since an open session cannot move."""
        with self._lock:
            of_run = self._runs.setdefault(run_id, _OfRun(loop))
            of_run.turns, of_run.loop = of_run.turns + 1, of_run.loop if of_run.held else loop
        return of_run

    def leave(self, run_id: str, *, has_ended: bool) -> None:
        with self._lock:
            of_run = self._runs[run_id]
            of_run.turns, of_run.left_at = of_run.turns - 1, time.monotonic()
            if of_run.turns:
                return
            if of_run.held and self._stored and not has_ended:
                if self._sweeper is None:
                    self._sweeper = threading.Thread(target=self._sweep, name="turnkeeper-sessions", daemon=True)
                    self._sweeper.start()
                return
            del self._runs[run_id]
        _close(of_run.held.values())

    def sweep_once(self) -> None:
        """Close those of runs that have ended or moved, or have been away for too long, and any that are too many."""
        with self._lock:
            idle = sorted(((it.left_at, run_id, it) for run_id, it in self._runs.items() if not it.turns), reverse=True)
        stored = self._stored([run_id for _, run_id, _ in idle]) if idle and self._stored else {}
        oldest = time.monotonic() - self._settings.session_seconds
        closing: list[_Held] = []
        with self._lock:
            for place, (left_at, run_id, of_run) in enumerate(idle):
                is_current = any(stored.get(run_id, {}).get(name) == it.token for name, it in of_run.held.items())
                is_kept = is_current and left_at > oldest and place < self._settings.idle_sessions
                if not is_kept and not of_run.turns and of_run.left_at == left_at:
                    closing += self._runs.pop(run_id).held.values()
        _close(closing)

    def close(self) -> None:
        self._closed.set()
        with self._lock:
            held = [each for of_run in self._runs.values() for each in of_run.held.values()]
        _close([*held, *self.shared.values()])

    def _sweep(self) -> None:
        while not self._closed.wait(_SWEEP_SECONDS):
            with suppress(TurnkeeperError):
                self.sweep_once()


class RunResources:
    """What one turn sees of them."""

    def __init__(self, resources: Resources, of_run: _OfRun, turn: Turn, bridge: Bridge) -> None:
        self._shared, self._held, self._bridge = resources.shared, of_run.held, bridge
        self._tokens = dict(turn.run.sessions or {})

    async def hold(self, name: str, make: Make[T], is_alive: IsAlive | None = None, source: object = None) -> T:
        """The run's own. `make` is called unless one of this name, from the same `source`, is open and alive.

        A name is the same in every process, and goes into events.
        """
        held, token = self._held.get(name), self._tokens.get(name)
        if held and not (held.source is source and token in (None, held.token) and await held.works(is_alive)):
            self._held.pop(name).close()
        if name not in self._held:
            self._held[name] = _Held(await make(), source)
        held = self._held[name]
        value: T = await _opened(held, name)
        if token != held.token:
            self._tokens[name] = held.token
            events = [("session.lost", {"session": name})] if token else []
            await self._bridge.save(Changes(events=events, actions=[actions.note_sessions(dict(self._tokens))]))
        return value

    async def share(self, name: str, manager: AbstractAsyncContextManager[T], is_alive: IsAlive | None = None) -> T:
        """Keep this object open for all the runs of this process."""
        key = (id(manager), self._bridge.loop)
        if (held := self._shared.get(key)) and not await held.works(is_alive):
            held.close()
            await asyncio.to_thread(held.closed.wait, _CLOSING_SECONDS)
            if self._shared.get(key) is held:
                del self._shared[key]
            if is_alive:
                await self._bridge.save(Changes(events=[("session.lost", {"session": name})]))
        if key not in self._shared:
            self._shared[key] = _Held(manager, manager)
        value: T = await _opened(self._shared[key], name)
        return value


async def _opened(held: _Held, name: str) -> Any:
    try:
        return await held.value()
    except Exception as error:
        if provider_errors.is_unreachable(error):
            raise provider_errors.ServerUnreachable(name, error) from error
        raise


def _close(held: Collection[_Held]) -> None:
    for each in held:
        each.close()
    until = time.monotonic() + _CLOSING_SECONDS
    for each in held:
        each.closed.wait(until - time.monotonic())
