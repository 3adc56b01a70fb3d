"""What all requests of one application share."""

from __future__ import annotations

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager

from fastapi import Request

from turnkeeper import Client, Settings

MAX_BODY_BYTES = 4 * 2**20


class Service:
    def __init__(self, settings: Settings, max_body_bytes: int) -> None:
        self.client = Client(settings)
        self.database = self.client._database
        self.max_body_bytes = max_body_bytes
        self.stopping = False
        self.ended_sessions: set[str] = set()
        """Those that were logged out of while the database was away."""
        self._followers: set[asyncio.Event] = set()

    @contextmanager
    def until_stopped(self) -> Iterator[asyncio.Event]:
        """An event that is set when the server stops."""
        self._followers.add(woken := asyncio.Event())
        try:
            yield woken
        finally:
            self._followers.discard(woken)

    def stop(self) -> None:
        """End the streams and waits, which would otherwise hold up a shutdown for as long as their runs last."""
        self.stopping = True
        for woken in self._followers:
            woken.set()


def service_of(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


def prefix(request: Request) -> str:
    """Where the application is mounted."""
    return str(request.scope.get("root_path", "")).rstrip("/")


def route_path(request: Request) -> str:
    return str(request.scope["path"]).removeprefix(prefix(request))
