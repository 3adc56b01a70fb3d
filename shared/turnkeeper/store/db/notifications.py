"""Wake-ups between processes. Each is a hint: whoever waits also looks again from time to time."""

from __future__ import annotations

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import sqlalchemy as sa

from turnkeeper.store.db.database import Database
from turnkeeper.store.db.dialects import is_postgresql

WORK = "turnkeeper_work"
"""Something is ready for the dispatcher."""
RUNS = "turnkeeper_runs"
"""A run has changed. The payload is its id."""

_NOTIFY = sa.select(sa.func.pg_notify(sa.bindparam("channel", type_=sa.Text), sa.bindparam("payload", type_=sa.Text)))
_VERSIONS = sa.text("SELECT id::text, xmin::text FROM turnkeeper_runs WHERE id = ANY (CAST(:ids AS uuid[]))")
_POOLER_POLL_SECONDS = 0.1
_SQLITE_POLL_SECONDS = 0.025
# The first number moves with other connections' commits, and the second with this one's.
_SQLITE_VERSION = "SELECT data_version, total_changes() FROM pragma_data_version"

log = logging.getLogger("turnkeeper")


def notify(connection: sa.Connection, channel: str, payload: str = "") -> None:
    """Sent when the transaction commits. SQLite's listeners notice every commit by themselves."""
    if is_postgresql(connection):
        connection.execute(_NOTIFY, {"channel": channel, "payload": payload})


class Listener:
    """One connection and one thread that serve all of a process's waiters. It starts with the first of them."""

    def __init__(self, database: Database, channel: str) -> None:
        self._database = database
        self._direct = Database(database.settings, direct=True) if database.settings.database_direct_url else database
        self._channel = channel
        self._waiters: dict[str, list[Callable[[], Any]]] = {}
        self._lock = threading.Lock()
        self._closed = threading.Event()
        self._thread: threading.Thread | None = None

    @contextmanager
    def subscribed(self, payload: str, wake: Callable[[], Any]) -> Iterator[None]:
        with self._lock:
            self._waiters.setdefault(payload, []).append(wake)
            if not (self._thread and self._thread.is_alive()):
                self._thread = threading.Thread(target=self._listen, name=self._channel, daemon=True)
                self._thread.start()
        try:
            yield
        finally:
            with self._lock:
                self._waiters[payload].remove(wake)
                if not self._waiters[payload]:
                    del self._waiters[payload]

    def close(self) -> None:
        self._closed.set()

    def _wake(self, payload: str | None = None) -> None:
        with self._lock:
            lists = self._waiters.values() if payload is None else [self._waiters.get(payload, [])]
            wakes = [wake for waiters in lists for wake in waiters]
        for wake in wakes:
            wake()

    def _listen(self) -> None:
        while not self._closed.is_set():
            try:
                self._watch_sqlite() if self._database.embedded else self._watch_postgresql()
            except Exception as error:
                log.debug("Listening for notifications failed: %s", error)
                self._closed.wait(0.5)
        if self._database.embedded:
            self._database.close()  # A last look may have opened a connection again.

    def _watch_postgresql(self) -> None:
        with self._direct.connect() as connection:
            if not self._direct.is_pooled:
                driver: Any = connection.connection.driver_connection
                connection.detach()
                driver.execute(f"LISTEN {self._channel}")
                self._wake()  # For whatever was sent before now.
                while not self._closed.is_set():
                    for notification in driver.notifies(timeout=0.25):
                        self._wake(notification.payload)
        self._poll()

    def _poll(self) -> None:
        """Behind a pooler, LISTEN would hear nothing, and would stay on for its other clients."""
        seen: dict[str, str] = {}
        while not self._closed.wait(_POOLER_POLL_SECONDS):
            if self._channel == WORK:
                self._wake()
            elif run_ids := list(self._waiters):
                with self._database.connect() as connection:
                    versions = {row[0]: row[1] for row in connection.execute(_VERSIONS, {"ids": run_ids})}
                for run_id, _ in versions.items() - seen.items():
                    self._wake(run_id)
                seen = versions

    def _watch_sqlite(self) -> None:
        seen = None
        while not self._closed.wait(_SQLITE_POLL_SECONDS):
            if self._waiters:
                with self._database.connect() as connection:
                    version = connection.exec_driver_sql(_SQLITE_VERSION).one()
                if version != seen:
                    seen = version
                    self._wake()
