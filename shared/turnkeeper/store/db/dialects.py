"""What differs between PostgreSQL and SQLite in a statement."""

from __future__ import annotations

from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite

from turnkeeper.encoding import dumps


def is_postgresql(connection: sa.Connection) -> bool:
    return connection.dialect.name == "postgresql"


def insert(on: sa.Connection | str, table: sa.Table) -> postgresql.Insert | sqlite.Insert:
    """An INSERT that can say ON CONFLICT, for a connection or for the name of its dialect."""
    dialect = on if isinstance(on, str) else on.dialect.name
    return postgresql.insert(table) if dialect == "postgresql" else sqlite.insert(table)


def among(dialect: str, column: sa.ColumnElement[Any], query: sa.Select[Any]) -> sa.ColumnElement[bool]:
    """An IN that uses the column's index, also if the query refers to another table of a join."""
    return column == sa.any_(sa.func.array(query.scalar_subquery())) if dialect == "postgresql" else column.in_(query)


def lock_name(connection: sa.Connection, *name: str) -> None:
    """For what may have no row yet, until the transaction ends. SQLite has one writer anyway."""
    if is_postgresql(connection):
        key = sa.func.hashtextextended(sa.literal(dumps(["turnkeeper", *name]), sa.Text), 0)
        connection.execute(sa.select(sa.func.pg_advisory_xact_lock(key)))
