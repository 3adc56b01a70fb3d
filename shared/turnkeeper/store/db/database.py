"""Connections to the store."""

from __future__ import annotations

import os
import threading
import time
import weakref
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from typing import Any

import sqlalchemy as sa

from turnkeeper.errors import MissingPrivilege, StoreRefused, StoreUnavailable, TurnkeeperError
from turnkeeper.redaction import redact
from turnkeeper.settings import Settings, keys_of, make_home
from turnkeeper.store.db import key_use, schema, urls
from turnkeeper.store.db.blobs import Blobs
from turnkeeper.store.db.vault import Vault

_NO_PRIVILEGE = "42501"
_READ_ONLY = "25006"  # What a former primary answers after a fail-over.
_PASSING = (
    *("08", "40", "53", "55P03", "57", "58", _READ_ONLY),  # The connection, a deadlock, space, a lock, a shutdown, I/O.
    *(f"SQLITE_{name}" for name in ("BUSY", "LOCKED", "FULL", "NOMEM", "IOERR", "CANTOPEN", "PROTOCOL")),
)
_OF_THE_CONNECTION = (sa.exc.OperationalError, sa.exc.InternalError, sa.exc.TimeoutError)
"""Errors that have no code, as they are not the server's. To Psycopg, a reply cut short is an internal error."""

_open: weakref.WeakSet[Database] = weakref.WeakSet()
_forking = ExitStack()


class Database:
    """A pool of connections. The first use checks the schema, and creates it in a fresh database.

    `patient` is for callers that repeat a failed statement themselves; the others pay for a ping first.
    `direct` goes past a pooler, if the settings say how.
    """

    def __init__(self, settings: Settings, *, patient: bool = False, direct: bool = False) -> None:
        self.settings = settings
        self.embedded = settings.embedded
        self.vault = Vault(keys := keys_of(settings), Blobs(settings, keys, patient=patient), self.connect)
        self.is_pooled = False
        """Whether a pooler has been seen to stand in between."""
        if settings.database_url:
            url = urls.postgresql(settings.database_url, "TURNKEEPER_DATABASE_URL")
            if settings.database_direct_url:
                past_the_pooler = urls.postgresql(settings.database_direct_url, "TURNKEEPER_DATABASE_DIRECT_URL")
                url = past_the_pooler if direct else url
            # Otherwise a frozen process's row lock would block the take-over of a run. A caller that does not
            # repeat its statements gets longer, since for it a mere stall would be an error.
            milliseconds = int(max(2 if patient else 30, settings.lease_seconds / 2) * 1000)
            self._begin = f"BEGIN; SET LOCAL idle_in_transaction_session_timeout = {milliseconds}"
        else:
            url = sa.URL.create("sqlite", database=str(make_home(settings) / "turnkeeper.db"))
            self._begin = "BEGIN IMMEDIATE"
        self.engine = sa.create_engine(
            url,
            isolation_level="AUTOCOMMIT",
            pool_size=settings.database_connections,
            max_overflow=0,
            pool_use_lifo=True,
            pool_pre_ping=not (patient or self.embedded),
            pool_reset_on_return=None,
            hide_parameters=True,
            connect_args={"timeout": 30, "check_same_thread": False} if self.embedded else {},
        )
        sa.event.listen(self.engine, "connect", self._configure, insert=True)
        sa.event.listen(self.engine, "handle_error", _reconnect_if_read_only)
        self._checked, self._patient = False, patient
        self._begin_process()
        _open.add(self)

    def __str__(self) -> str:
        url = self.engine.url
        return str(url.database) if self.embedded else url.set(drivername="postgresql", query={}).render_as_string()

    @contextmanager
    def connect(self) -> Iterator[sa.Connection]:
        """A connection on which each statement commits by itself."""
        self.check_schema()
        with self.unchecked() as connection:
            yield connection

    @contextmanager
    def transaction(self) -> Iterator[sa.Connection]:
        self.check_before_writing()
        with self.unchecked() as connection, connection.begin():
            connection.exec_driver_sql(self._begin)
            yield connection

    def one_write(self) -> AbstractContextManager[sa.Connection]:
        """For a single statement that writes. PostgreSQL is spared the round trips of BEGIN and COMMIT."""
        if self.embedded:
            return self.transaction()
        self.check_before_writing()
        return self.unchecked()

    @contextmanager
    def unchecked(self) -> Iterator[sa.Connection]:
        try:
            with self._turnstile, self.engine.connect() as connection, self.vault.on(connection):
                yield connection
        except (sa.exc.DBAPIError, sa.exc.TimeoutError) as error:
            raise self._translated(error) from None

    def check_schema(self) -> None:
        if not self._checked:
            with self._checking:
                if not self._checked:
                    schema.check(self)
                    with self.unchecked() as connection:
                        key_use.check(connection, self.vault.keys)
                        self._known_keys = key_use.register(connection, self.vault.keys)
                    self._keys_checked_at = time.monotonic()
                    self._checked = True

    def check_before_writing(self) -> None:
        """An application may outlive a change of keys. A worker cannot, since it announces its own."""
        self.check_schema()
        if not self._patient and time.monotonic() - self._keys_checked_at > key_use.RECHECK_SECONDS:
            began = time.monotonic()
            with self.unchecked() as connection:
                self._known_keys = key_use.recheck(connection, self.vault.keys, self._known_keys)
            self._keys_checked_at = began

    def close(self) -> None:
        self.engine.dispose()

    def _translated(self, error: sa.exc.DBAPIError | sa.exc.TimeoutError) -> TurnkeeperError:
        cause = getattr(error, "orig", error)
        code = getattr(cause, "sqlstate", None) or getattr(cause, "sqlite_errorname", "")
        detail = redact(str(cause).strip().partition("\n")[0])  # Further lines may quote a row.
        if code == _NO_PRIVILEGE:
            return MissingPrivilege(
                f"The role in {self} lacks a privilege: {detail}. Either GRANT CREATE, USAGE ON SCHEMA public TO "
                "the role, or run `turnkeeper migrate` as one that has that, and grant this one the use of its tables."
            )
        passes = code.startswith(_PASSING) if code else isinstance(error, _OF_THE_CONNECTION)
        if passes or getattr(error, "connection_invalidated", False):
            return StoreUnavailable(f"The database at {self} is unavailable: {detail}")
        return StoreRefused(f"The database at {self} has refused a statement: {detail}")

    def _configure(self, connection: Any, _record: object) -> None:
        if self.embedded:
            connection.executescript("PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON")
            return
        # A pooler makes up the process id that it greets a client with.
        if connection.execute("SELECT pg_backend_pid()").fetchone()[0] != connection.info.backend_pid:
            self.is_pooled, connection.prepare_threshold = True, None
        # Psycopg reads no other. A pooler keeps this setting for each of its clients, so it reaches no other.
        if not (connection.info.parameter_status("DateStyle") or "ISO").startswith("ISO"):
            connection.execute("SET DateStyle = ISO")
        connection.commit()

    def _begin_process(self) -> None:
        self.local: dict[type, Any] = {}
        """What belongs to this process, by its type. A forked child starts with none."""
        self._checking = threading.Lock()
        # Threads take turns at SQLite, which would make a blocked writer sleep and try again.
        self._turnstile: AbstractContextManager[Any] = threading.RLock() if self.embedded else nullcontext()


def _reconnect_if_read_only(context: sa.engine.ExceptionContext) -> None:
    """The address may lead to the new primary by now. The pool replaces each connection, and never grows for it."""
    if getattr(context.original_exception, "sqlstate", None) == _READ_ONLY:
        context.is_disconnect = True


def _before_fork() -> None:
    """A SQLite connection that is open across a fork can corrupt the file."""
    for database in list(_open):
        if database.embedded:
            _forking.enter_context(database._turnstile)
            database.engine.dispose()


def _in_child() -> None:
    """A child must not use, or close, its parent's sockets."""
    _forking.pop_all()
    for database in list(_open):
        database.engine.dispose(close=False)
        database._begin_process()


os.register_at_fork(before=_before_fork, after_in_parent=_forking.close, after_in_child=_in_child)
