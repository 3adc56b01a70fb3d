"""Connections to the store."""

from __future__ import annotations

import os
import threading
import weakref
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite

from turnkeeper.errors import InvalidInput, MissingPrivilege, StoreRefused, StoreUnavailable, TurnkeeperError
from turnkeeper.redaction import redact
from turnkeeper.settings import Settings, make_home
from turnkeeper.store.db import schema

_NO_PRIVILEGE = "42501"
_READ_ONLY = "25006"  # What a former primary answers after a fail-over.
_PASSING = (
    *("08", "40", "53", "55P03", "57", "58", _READ_ONLY),  # The connection, a deadlock, space, a lock, a shutdown, I/O.
    *(f"SQLITE_{name}" for name in ("BUSY", "LOCKED", "FULL", "NOMEM", "IOERR", "CANTOPEN", "PROTOCOL")),
)
_NOTICE_A_DEAD_PEER = {"connect_timeout": 5, "keepalives_idle": 10, "keepalives_interval": 5, "tcp_user_timeout": 30000}

_open: weakref.WeakSet[Database] = weakref.WeakSet()
_forking = ExitStack()


class Database:
    """A pool of connections. The first use checks the schema, and creates it in a fresh database.

    `patient` is for callers that repeat a failed statement themselves; the others pay for a ping first.
    """

    def __init__(self, settings: Settings, *, patient: bool = False) -> None:
        self.settings = settings
        self.embedded = settings.embedded
        self._patient = patient
        self.engine = sa.create_engine(
            _url(settings),
            isolation_level="AUTOCOMMIT",
            pool_size=settings.database_connections,
            max_overflow=0,
            pool_use_lifo=True,
            pool_pre_ping=not (patient or self.embedded),
            pool_reset_on_return=None,
            hide_parameters=True,
            connect_args={"timeout": 30, "check_same_thread": False} if self.embedded else {},
        )
        sa.event.listen(self.engine, "connect", self._configure)
        self._checked = False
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
        self.check_schema()
        with self.unchecked() as connection, begin(connection):
            yield connection

    def one_write(self) -> AbstractContextManager[sa.Connection]:
        """For a single statement that writes. PostgreSQL is spared the round trips of BEGIN and COMMIT."""
        return self.transaction() if self.embedded else self.connect()

    @contextmanager
    def unchecked(self) -> Iterator[sa.Connection]:
        try:
            with self._turnstile, self.engine.connect() as connection:
                yield connection
        except (sa.exc.DBAPIError, sa.exc.TimeoutError) as error:
            raise self._translated(error) from None

    def check_schema(self) -> None:
        if not self._checked:
            with self._checking:
                if not self._checked:
                    schema.check(self)
                    self._checked = True

    def close(self) -> None:
        self.engine.dispose()

    def _translated(self, error: sa.exc.DBAPIError | sa.exc.TimeoutError) -> TurnkeeperError:
        cause = getattr(error, "orig", error)
        code = getattr(cause, "sqlstate", None) or getattr(cause, "sqlite_errorname", "")
        detail = redact(str(cause).strip().partition("\n")[0])  # Further lines may quote a row.
        if code == _NO_PRIVILEGE:
            return MissingPrivilege(
                f"The role in {self} lacks a privilege: {detail}. It needs to create and use "
                "tables: GRANT CREATE, USAGE ON SCHEMA public TO the role, or make it the database's owner."
            )
        if code == _READ_ONLY:
            self.engine.dispose()
        # An error from the connection, and not from the server, has no code.
        passes = code.startswith(_PASSING) if code else isinstance(error, sa.exc.OperationalError | sa.exc.TimeoutError)
        if passes or getattr(error, "connection_invalidated", False):
            return StoreUnavailable(f"The database at {self} is unavailable: {detail}")
        return StoreRefused(f"The database at {self} has refused a statement: {detail}")

    def _configure(self, connection: Any, _record: object) -> None:
        if self.embedded:
            connection.executescript("PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON")
        else:
            # Otherwise a frozen process's row lock would block the take-over of a run. A caller that does not
            # repeat its statements gets longer, since for it a mere stall would be an error.
            milliseconds = int(max(2 if self._patient else 30, self.settings.lease_seconds / 2) * 1000)
            connection.execute(f"SET idle_in_transaction_session_timeout = {milliseconds}")
            connection.commit()

    def _begin_process(self) -> None:
        self.local: dict[type, Any] = {}
        """What belongs to this process, by its type. A forked child starts with none."""
        self._checking = threading.Lock()
        # Threads take turns at SQLite, which would make a blocked writer sleep and try again.
        self._turnstile: AbstractContextManager[Any] = threading.RLock() if self.embedded else nullcontext()


@contextmanager
def begin(connection: sa.Connection) -> Iterator[None]:
    with connection.begin():
        connection.exec_driver_sql("BEGIN" if is_postgresql(connection) else "BEGIN IMMEDIATE")
        yield


def is_postgresql(connection: sa.Connection) -> bool:
    return connection.dialect.name == "postgresql"


def insert(on: sa.Connection | str, table: sa.Table) -> postgresql.Insert | sqlite.Insert:
    """An INSERT that can say ON CONFLICT, for a connection or for the name of its dialect."""
    dialect = on if isinstance(on, str) else on.dialect.name
    return postgresql.insert(table) if dialect == "postgresql" else sqlite.insert(table)


def _url(settings: Settings) -> sa.URL:
    if settings.database_url is None:
        return sa.URL.create("sqlite", database=str(make_home(settings) / "turnkeeper.db"))
    try:
        url = sa.make_url(settings.database_url.get_secret_value())
    except (ValueError, sa.exc.ArgumentError):
        raise InvalidInput(
            "TURNKEEPER_DATABASE_URL is not a URL. Its form is postgresql://user:password@host:5432/database, "
            "with special characters in the password percent-encoded."
        ) from None
    defaults = {name: str(value) for name, value in _NOTICE_A_DEAD_PEER.items()} | {"application_name": "turnkeeper"}
    return url.set(drivername="postgresql+psycopg", query={**defaults, **url.query, "client_encoding": "utf8"})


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
