"""Starts a run inside an application's own transaction."""

from __future__ import annotations

import weakref

import sqlalchemy as sa
from sqlalchemy.orm import Session, scoped_session

from turnkeeper.errors import InvalidInput
from turnkeeper.model import RunInfo
from turnkeeper.starts import NewRun
from turnkeeper.store.db.database import Database
from turnkeeper.store.db.tables import runs as runs_table
from turnkeeper.store.run import creation

AppSession = Session | sa.Connection

_verified: weakref.WeakSet[sa.Engine] = weakref.WeakSet()


def create_within(session: AppSession, database: Database, new: NewRun) -> RunInfo:
    if not isinstance(session, Session | scoped_session | sa.Connection):
        raise InvalidInput(
            f"session must be a SQLAlchemy or SQLModel Session or Connection, not a {type(session).__name__}. "
            "An AsyncSession goes to AsyncClient."
        )
    connection = session if isinstance(session, sa.Connection) else session.connection()
    if connection.engine not in _verified:
        if not sa.inspect(connection).has_table(runs_table.name):
            raise InvalidInput(
                f"The session is not on Turnkeeper's database ({database}), so no worker would see the run. "
                "Set TURNKEEPER_DATABASE_URL to the application's database, or start without `session`."
            )
        _verified.add(connection.engine)
    return creation.create(connection, new)
