"""Sends a turn's few statements straight through libpq.

A cursor lets go of the GIL several times a statement, and with many turns at once each of those is a switch of
threads. This lets go once. PostgreSQL only.
"""

from __future__ import annotations

from contextlib import closing
from typing import Any

import psycopg
import sqlalchemy as sa
from psycopg.pq import ExecStatus

from turnkeeper.store.database import Database

Value = str | int | float | bool | None


def first_value(database: Database, name: str, statement: str, *values: Value) -> bytes | None:
    """The first column of the first row, as text, or None if there is no row."""
    database.check_schema()
    texts = [None if value is None else str(value).encode() for value in values]
    with database.translating_errors():
        try:
            with closing(database.engine.raw_connection()) as pooled:
                driver: Any = pooled.driver_connection
                try:
                    return _execute(driver.pgconn, f"turnkeeper_{name}".encode(), statement, texts, pooled.info)
                except psycopg.Error as error:
                    if not driver.closed:
                        raise
                    pooled.invalidate()
                    raise psycopg.OperationalError(str(error)) from None
        except psycopg.Error as error:
            raise sa.exc.DBAPIError.instance(None, None, error, psycopg.Error) from None


def _execute(
    connection: Any, name: bytes, statement: str, texts: list[bytes | None], known: dict[Any, Any]
) -> bytes | None:
    if name not in known:
        _checked(connection.prepare(name, statement.encode()))
        known[name] = True
    try:
        result = _checked(connection.exec_prepared(name, texts))
    except psycopg.errors.InvalidSqlStatementName:  # psycopg deallocates everything after a rollback.
        del known[name]
        return _execute(connection, name, statement, texts, known)
    return result.get_value(0, 0) if result.ntuples else None


def _checked(result: Any) -> Any:
    if result.status not in (ExecStatus.COMMAND_OK, ExecStatus.TUPLES_OK):
        raise psycopg.errors.error_from_result(result)
    return result
