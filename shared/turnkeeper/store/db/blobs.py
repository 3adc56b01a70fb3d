"""Big values. Each is stored once, under a keyed hash of its content, for as long as any run uses it.

Whoever adds or removes one holds the lock on its row meanwhile.
"""

from __future__ import annotations

import logging
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from datetime import UTC, datetime, timedelta

import sqlalchemy as sa

from turnkeeper.encryption import Keys, damaged
from turnkeeper.errors import StoreUnavailable, UnreadableValue
from turnkeeper.settings import Settings
from turnkeeper.store.db.blob_stores import BlobStore, open_store
from turnkeeper.store.db.dialects import insert, is_postgresql
from turnkeeper.store.db.tables import blob_uses, blobs, identity

_UNUSED = ~sa.exists().where(blob_uses.c.name == blobs.c.name)
_IS_OUTSIDE = blobs.c.content.is_(None)
_STRAY_AFTER = timedelta(hours=1)
_TAKE_TIME = """SELECT set_config(name, '120000', true) FROM pg_settings
WHERE name = 'idle_in_transaction_session_timeout' AND setting::bigint BETWEEN 1 AND 120000"""

log = logging.getLogger("turnkeeper")


class Blobs:
    def __init__(self, settings: Settings, keys: Keys, *, patient: bool) -> None:
        """A `patient` caller repeats what fails, so it is turned away before a hung store has all its connections."""
        connections = settings.database_connections
        self._places = threading.Semaphore(max(1, connections // 2) if patient else connections)
        self._settings, self._keys = settings, keys
        self._stores: dict[int, BlobStore | None] = {}

    @property
    def store(self) -> BlobStore | None:
        """With none, they are in the database. A forked child must not use its parent's sockets."""
        if (pid := os.getpid()) not in self._stores:
            self._stores[pid] = open_store(self._settings)
        return self._stores[pid]

    def put(self, connection: sa.Connection, run_id: str, text: str) -> str:
        _take_time(connection)
        name = f"{self._keys.first}_{self._keys.digest(self._keys.first, data := text.encode())}"
        held = sa.select(_IS_OUTSIDE).where(blobs.c.name == name).with_for_update(read=True, key_share=True)
        while (is_outside := connection.scalar(held)) is None:
            content = None if self.store else self._keys.encrypt(data, name)
            connection.execute(insert(connection, blobs).on_conflict_do_nothing(), {"name": name, "content": content})
        # A row proves nothing, since a sweep may have died between the two deletions.
        if is_outside:
            with self._outside() as store:
                if not store.has(path := _path(connection, name)):
                    store.put(path, self._keys.encrypt(data, name))
        connection.execute(insert(connection, blob_uses).on_conflict_do_nothing(), {"run_id": run_id, "name": name})
        return name

    def get(self, connection: sa.Connection, name: str) -> str:
        _take_time(connection)
        stored = connection.scalar(sa.select(blobs.c.content).where(blobs.c.name == name))
        if stored is None:
            with self._outside() as store:
                stored = store.get(path := _path(connection, name))
        if stored is None:
            raise UnreadableValue(
                f"The blob store at {self.store} lacks {path}. Give every process the same TURNKEEPER_BLOB_URL, "
                "or restore the blob from a backup."
            )
        key_id, _, digest = name.partition("_")
        if self._keys.digest(key_id, data := self._keys.decrypt(key_id, stored, name)) != digest:
            raise damaged(name)
        return data.decode()

    def sweep(self, transaction: Callable[[], AbstractContextManager[sa.Connection]]) -> None:
        """Delete those that no run uses."""
        with transaction() as connection:
            folder, known = _path(connection, "").rstrip("/"), set(connection.scalars(sa.select(blobs.c.name)))
        written = self.store.list(folder) if self.store else {}
        # One with no row was put by a transaction that failed, or by one that is still open.
        strays = [name for name, at in written.items() if name not in known and at < datetime.now(UTC) - _STRAY_AFTER]
        with transaction() as connection:
            for name in strays:
                connection.execute(insert(connection, blobs).values(name=name).on_conflict_do_nothing())
            unused = connection.execute(sa.select(blobs.c.name, _IS_OUTSIDE).where(_UNUSED)).all()
        for name, is_outside in unused:
            if is_outside and not self.store:
                log.warning("The blob %s is unused, and stays until a process with TURNKEEPER_BLOB_URL prunes", name)
                continue
            with transaction() as connection:
                this = blobs.c.name == name
                if connection.scalar(sa.select(blobs.c.name).where(this).with_for_update(skip_locked=True)):
                    _take_time(connection)
                    if connection.execute(sa.delete(blobs).where(this, _UNUSED)).rowcount and is_outside:
                        with self._outside() as store:
                            store.delete(f"{folder}/{name}")

    @contextmanager
    def _outside(self) -> Iterator[BlobStore]:
        if self.store is None:
            raise UnreadableValue("A big value is in a blob store. Set TURNKEEPER_BLOB_URL as the other processes do.")
        if not self._places.acquire(blocking=False):
            raise StoreUnavailable(f"The blob store at {self.store} is busy, or does not answer")
        try:
            yield self.store
        finally:
            self._places.release()


def _path(connection: sa.Connection, name: str) -> str:
    return f"{connection.scalar(sa.select(identity.c.id))}/{name}"


def _take_time(connection: sa.Connection) -> None:
    """PostgreSQL would take the transaction for that of a frozen process."""
    if is_postgresql(connection):
        connection.exec_driver_sql(_TAKE_TIME)
