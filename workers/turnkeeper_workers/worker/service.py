"""The engine's parts for one Celery app, assembled in each process when it first needs them."""

from __future__ import annotations

import os
import secrets
import socket
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

from celery import Celery

from turnkeeper.errors import StoreUnavailable
from turnkeeper.store.db import notifications
from turnkeeper.store.db.database import Database
from turnkeeper.store.fleet import workers
from turnkeeper.store.run.filters import Only
from turnkeeper.store.turn import turns
from turnkeeper.store.turn.claims import Ticket
from turnkeeper_workers.coding.relay.relay import Relay
from turnkeeper_workers.engine.dispatcher import Dispatcher
from turnkeeper_workers.engine.engine import Engine
from turnkeeper_workers.engine.isolation import Isolation
from turnkeeper_workers.engine.lease import Leases
from turnkeeper_workers.engine.locks import open_locks
from turnkeeper_workers.engine.metrics import TurnMetrics
from turnkeeper_workers.engine.retention import Retention
from turnkeeper_workers.engine.shared_flags import SharedFlags
from turnkeeper_workers.engine.spans import Spans
from turnkeeper_workers.kinds.runner import UserCode
from turnkeeper_workers.worker import code_version, logs, memory_transport, trace_export
from turnkeeper_workers.worker.broker import CeleryBroker
from turnkeeper_workers.worker.catalog import Catalog


class Service:
    def __init__(self, app: Celery, catalog: Catalog, sources: list[str]) -> None:
        self.app = app
        self.catalog = catalog
        self.agents = catalog.agents
        self.settings = catalog.settings
        self.sources = sources
        self.discover = False
        """Whether the sources are a command's, whose agents are found, or modules that register their own."""
        self.only: Only | None = None
        self.log_format: str = catalog.settings.log_format
        self.version = catalog.settings.code_version or "unknown"
        self.begin()

    def begin(self) -> None:
        """A worker's identity is new at each start, so that it is never taken for the one that it replaces."""
        self.id = f"{socket.gethostname()}:{os.getpid()}:{secrets.token_hex(3)}"
        self.flags = SharedFlags()
        self.route: Callable[[Ticket], Ticket] = lambda ticket: ticket
        self.has_own_queue = False
        self._main_pid = os.getpid()
        self._dispatcher: Dispatcher | None = None
        self._relay: Relay | None = None
        self._retention: Retention | None = None
        self._databases: dict[int, Database] = {}
        self._engines: dict[int, Engine] = {}
        self._metrics: dict[int, TurnMetrics] = {}
        self._assembling = threading.Lock()

    def note_version(self) -> None:
        """When the worker starts: the user's modules are imported by then, and no deploy has replaced their files."""
        self.version = self.settings.code_version or code_version.of_loaded_modules(self.sources)

    @property
    def queues(self) -> list[str]:
        return self.catalog.queues

    @property
    def database(self) -> Database:
        if (pid := os.getpid()) not in self._databases:
            self._databases.setdefault(pid, Database(self.settings, patient=True))
        return self._databases[pid]

    @property
    def metrics(self) -> TurnMetrics:
        if self._metrics.setdefault(os.getpid(), new := TurnMetrics()) is new:
            new.start(self.database)
        return self._metrics[os.getpid()]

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
        subjects = {queue: self.catalog.subjects(queue) for queue in queues}
        me = workers.Worker(self.id, queues, slots, subjects, has_own_queue=self.has_own_queue)
        hooks = None if self.only else self.catalog.hooks_by_queue(queues)
        locks, broker = open_locks(self.settings), CeleryBroker(self.app)
        self._dispatcher = Dispatcher(
            me,
            self.database,
            locks,
            broker,
            self.flags,
            on_scan,
            self.only,
            hooks,
            metrics=self.metrics,
            on_beat=on_beat,
        )
        self._dispatcher.start()
        if self.settings.retention is not None and not self.only:
            self._retention = Retention(self.database, self.settings.retention)
            self._retention.start()
        if self.catalog.host.repos:
            self._relay = Relay(self.catalog.host, self.database)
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
        if metrics := self._metrics.pop(os.getpid(), None):
            metrics.close()
        if engine and engine.spans:
            trace_export.flush()
        if database := self._databases.get(os.getpid()):
            database.close()

    def _assemble(self) -> Engine:
        if self.log_format == "json":
            logs.format_as_json()
        # No earlier: an application may set its own provider up in each child of a pool, and the first one wins.
        provider = trace_export.tracer_provider()
        leases = Leases(self.database, open_locks(self.settings), self.flags, lock_first=os.getpid() != self._main_pid)
        leases.start()
        unheard = self.app.conf.broker_transport == memory_transport.TRANSPORT and os.getpid() != self._main_pid
        sessions = partial(turns.sessions, self.database)
        return Engine(
            worker=self.id,
            version=self.version,
            runners=self.catalog.runners(
                UserCode(self.agents, self.settings, sessions, is_traced=provider is not None)
            ),
            database=self.database,
            leases=leases,
            flags=self.flags,
            isolation=Isolation(self.flags, self._recipe()),
            broker=None if unheard else CeleryBroker(self.app),
            wake_dispatcher=self._wake_dispatcher,
            metrics=self.metrics,
            route=self.route,
            spans=Spans(provider, self.id) if provider else None,
        )

    def _recipe(self) -> dict[str, object]:
        """What a subprocess needs to be this worker. It goes through a pipe, since it holds passwords."""
        settings = {
            name: value.get_secret_value() if hasattr(value, "get_secret_value") else value
            for name, value in self.settings
        }
        settings |= {
            "home": str(self.settings.home),
            "heartbeat_file": None,
            "log_format": self.log_format,
            "code_version": self.version,
        }
        where = {"sources": self.sources, "discover": self.discover, "path": [*map(str, sys.path), str(Path.cwd())]}
        return {"worker": self.id, "settings": settings, **where}

    def _wake_dispatcher(self) -> None:
        if self._dispatcher and os.getpid() == self._main_pid and not self.flags.draining:
            self._dispatcher.wake()
        else:
            with suppress(StoreUnavailable), self.database.connect() as connection:
                notifications.notify(connection, notifications.WORK)
