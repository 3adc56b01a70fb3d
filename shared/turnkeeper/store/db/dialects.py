"""What differs between PostgreSQL and SQLite in a statement."""

from __future__ import annotations

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite


def is_postgresql(connection: sa.Connection) -> bool:
    return connection.dialect.name == "postgresql"


def insert(on: sa.Connection | str, table: sa.Table) -> postgresql.Insert | sqlite.Insert:
    """An INSERT that can say ON CONFLICT, for a connection or for the name of its dialect."""
    dialect = on if isinstance(on, str) else on.dialect.name
    return postgresql.insert(table) if dialect == "postgresql" else sqlite.insert(table)
