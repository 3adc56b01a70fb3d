"""The engine's parts for one Celery app, assembled in each process when it first needs them."""

from __future__ import annotations

import os
import secrets
import socket
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from celery import Celery

from turnkeeper.errors import StoreUnavailable
from turnkeeper.store import notifications, workers
from turnkeeper.store.claims import Ticket
from turnkeeper.store.database import Database
from turnkeeper.store.filters import Only
from turnkeeper_workers.engine.dispatcher import Dispatcher
from turnkeeper_workers.engine.engine import Engine
from turnkeeper_workers.engine.isolation import Isolation
from turnkeeper_workers.engine.lease import Leases
from turnkeeper_workers.engine.locks import open_locks
from turnkeeper_workers.engine.pulse import Pulse
from turnkeeper_workers.engine.retention import Retention
from turnkeeper_workers.engine.spans import Spans
from turnkeeper_workers.engine.tally import Tally
from turnkeeper_workers.relay.relay import Relay
from turnkeeper_workers.worker import exporting, local, logs
from turnkeeper_workers.worker.broker import CeleryBroker
from turnkeeper_workers.worker.offer import Offer


class Service:
    def __init__(self, app: Celery, offer: Offer, sources: list[str]) -> None:
        self.app = app
        self.offer = offer
        self.agents = offer.agents
        self.settings = offer.settings
        self.sources = sources
        self.discover = False
        """Whether the sources are a command's, whose agents are found, or modules that register their own."""
        self.only: Only | None = None
        self.log_format: str = offer.settings.log_format
        self.begin()

    def begin(self) -> None:
        """A worker's identity is new at each start, so that it is never taken for the one that it replaces."""
        self.id = f"{socket.gethostname()}:{os.getpid()}:{secrets.token_hex(3)}"
        self.pulse = Pulse()
        self.route: Callable[[Ticket], Ticket] = lambda ticket: ticket
        self._main_pid = os.getpid()
        self._dispatcher: Dispatcher | None = None
        self._relay: Relay | None = None
        self._retention: Retention | None = None
        self._databases: dict[int, Database] = {}
        self._engines: dict[int, Engine] = {}
        self._tallies: dict[int, Tally] = {}
        self._assembling = threading.Lock()

    @property
    def queues(self) -> list[str]:
        return self.offer.queues

    @property
    def database(self) -> Database:
        if (pid := os.getpid()) not in self._databases:
            self._databases.setdefault(pid, Database(self.settings, patient=True))
        return self._databases[pid]

    @property
    def tally(self) -> Tally:
        if self._tallies.setdefault(os.getpid(), new := Tally()) is new:
            new.start(self.database)
        return self._tallies[os.getpid()]

    @property
    def engine(self) -> Engine:
        with self._assembling:
            if (pid := os.getpid()) not in self._engines:
                self._engines[pid] = self._assemble()
            return self._engines[pid]

    def serve(
        self, queues: list[str], slots: int, on_scan: Callable[[list[str]], None], on_beat: Callable[[], None]
    ) -> None:
        """Start dispatching. Only the main process does."""
        me = workers.Worker(self.id, queues, slots, {queue: self.offer.subjects(queue) for queue in queues})
        hooks = None if self.only else self.offer.hooks_by_queue(queues)
        locks, broker = open_locks(self.settings), CeleryBroker(self.app)
        self._dispatcher = Dispatcher(
            me, self.database, locks, broker, self.pulse, on_scan, self.only, hooks, tally=self.tally, on_beat=on_beat
        )
        self._dispatcher.start()
        if self.settings.retention is not None and not self.only:
            self._retention = Retention(self.database, self.settings.retention)
            self._retention.start()
        if self.offer.host.repos:
            self._relay = Relay(self.offer.host, self.database)
            self._relay.start()

    def close(self) -> None:
        if engine := self._engines.pop(os.getpid(), None):
            engine.close()
        if self._dispatcher and os.getpid() == self._main_pid:
            self._dispatcher.close()
        if self._relay and os.getpid() == self._main_pid:
            self._relay.close()
        if self._retention:
            self._retention.close()
        if tally := self._tallies.pop(os.getpid(), None):
            tally.close()
        if engine and engine.spans:
            exporting.flush()
        if database := self._databases.get(os.getpid()):
            database.close()

    def _assemble(self) -> Engine:
        if self.log_format == "json":
            logs.format_as_json()
        # No earlier: an application may set its own provider up in each child of a pool, and the first one wins.
        provider = exporting.provider_for(config.agent for config in self.agents.values())
        leases = Leases(self.database, open_locks(self.settings), self.pulse, lock_first=os.getpid() != self._main_pid)
        leases.start()
        unheard = self.app.conf.broker_transport == local.TRANSPORT and os.getpid() != self._main_pid
        return Engine(
            worker=self.id,
            kinds=self.offer.kinds(capabilities=[exporting.Parking()] if provider else []),
            database=self.database,
            leases=leases,
            pulse=self.pulse,
            isolation=Isolation(self.pulse, self._recipe()),
            broker=None if unheard else CeleryBroker(self.app),
            wake_dispatcher=self._wake_dispatcher,
            tally=self.tally,
            route=self.route,
            spans=Spans(provider, self.id) if provider else None,
        )

    def _recipe(self) -> dict[str, object]:
        """What a subprocess needs to be this worker. It goes through a pipe, since it holds passwords."""
        settings = {
            name: value.get_secret_value() if hasattr(value, "get_secret_value") else value
            for name, value in self.settings
        }
        settings |= {"home": str(self.settings.home), "heartbeat_file": None, "log_format": self.log_format}
        where = {"sources": self.sources, "discover": self.discover, "path": [*map(str, sys.path), str(Path.cwd())]}
        return {"worker": self.id, "settings": settings, **where}

    def _wake_dispatcher(self) -> None:
        if self._dispatcher and os.getpid() == self._main_pid and not self.pulse.draining:
            self._dispatcher.wake()
        else:
            with suppress(StoreUnavailable), self.database.connect() as connection:
                notifications.notify(connection, notifications.WORK)
