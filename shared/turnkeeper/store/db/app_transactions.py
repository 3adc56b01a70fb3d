"""Starts a run inside an application's own transaction."""

from __future__ import annotations

import sys
import weakref
from typing import Protocol

import sqlalchemy as sa
from sqlalchemy.orm import Session, scoped_session

from turnkeeper.errors import InvalidInput
from turnkeeper.model import RunInfo
from turnkeeper.starts import NewRun
from turnkeeper.store.db import django_connections
from turnkeeper.store.db.database import Database
from turnkeeper.store.db.tables import runs as runs_table
from turnkeeper.store.thread import starting


class DjangoConnection(Protocol):
    alias: str


AppSession = Session | sa.Connection | DjangoConnection

_verified: weakref.WeakSet[sa.Engine] = weakref.WeakSet()


def is_djangos(session: object) -> bool:
    """`django.db.connection` is a proxy, and so of no class of Django's connections."""
    return "django.db" in sys.modules and hasattr(session, "in_atomic_block")


def create_within(session: AppSession, database: Database, new: NewRun) -> RunInfo:
    if is_djangos(session):
        with django_connections.borrowed(session) as connection:
            return _start(connection, database, new)
    if not isinstance(session, Session | scoped_session | sa.Connection):
        raise InvalidInput(
            f"session must be a SQLAlchemy or SQLModel Session or Connection, or django.db.connection, not a "
            f"{type(session).__name__}. An AsyncSession goes to AsyncClient."
        )
    return _start(session if isinstance(session, sa.Connection) else session.connection(), database, new)


def _start(connection: sa.Connection, database: Database, new: NewRun) -> RunInfo:
    if connection.engine not in _verified:
        if not sa.inspect(connection).has_table(runs_table.name):
            raise InvalidInput(
                f"The session is not on Turnkeeper's database ({database}), so no worker would see the run. "
                "Set TURNKEEPER_DATABASE_URL to the application's database, or start without `session`."
            )
        _verified.add(connection.engine)
    with database.vault.on(connection):
        return starting.start(connection, new)
