"""Sends a turn's few statements straight through libpq.

A cursor lets go of the GIL several times a statement, and with many turns at once each of those is a switch of
threads. This lets go once. PostgreSQL only.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from typing import Any, NamedTuple

import psycopg
import sqlalchemy as sa
from psycopg.pq import ExecStatus

from turnkeeper.store.db.database import Database


class Statement(NamedTuple):
    name: bytes
    text: str


class Line:
    """A connection that is taken when it is first needed, and again once it has broken.

    One that is to be kept for long is `detached` from the pool, so that it keeps nobody else waiting.
    """

    def __init__(self, database: Database, *, detached: bool = False) -> None:
        self._database = database
        self._detached = detached
        self._pooled: Any = None
        self._driver: Any = None

    def pairs(self, statement: Statement, *values: str) -> dict[str, str]:
        """The first two columns of each row, as text."""
        self._database.check_schema()
        with self._database.translating_errors(), self._noticing_a_break():
            if self._pooled is None:
                self._pooled = self._database.engine.raw_connection()
                self._driver = self._pooled.driver_connection
                if self._detached:
                    self._pooled.detach()
            result = self._execute(statement, [value.encode() for value in values])
        return {result.get_value(row, 0).decode(): result.get_value(row, 1).decode() for row in range(result.ntuples)}

    def close(self) -> None:
        pooled, self._pooled, self._driver = self._pooled, None, None
        if pooled is not None:
            pooled.close()

    @contextmanager
    def _noticing_a_break(self) -> Iterator[None]:
        try:
            yield
        except psycopg.Error as error:
            is_broken = self._driver is not None and self._driver.closed
            if is_broken:
                self._pooled.invalidate()
            self.close()  # After a fail-over, it may lead to a server that no longer takes writes.
            cause = psycopg.OperationalError(str(error)) if is_broken else error
            raise sa.exc.DBAPIError.instance(None, None, cause, psycopg.Error) from None

    def _execute(self, statement: Statement, texts: list[bytes]) -> Any:
        connection, known = self._driver.pgconn, self._pooled.info
        if statement.name in known:
            with suppress(psycopg.errors.InvalidSqlStatementName):  # psycopg deallocates everything after a rollback.
                return _checked(connection.exec_prepared(statement.name, texts))
        with suppress(psycopg.errors.DuplicatePreparedStatement):
            _checked(connection.prepare(statement.name, statement.text.encode()))
        known[statement.name] = True
        return _checked(connection.exec_prepared(statement.name, texts))


def pairs(database: Database, statement: Statement, *values: str) -> dict[str, str]:
    with closing(Line(database)) as line:
        return line.pairs(statement, *values)


def _checked(result: Any) -> Any:
    if result.status not in (ExecStatus.COMMAND_OK, ExecStatus.TUPLES_OK):
        raise psycopg.errors.error_from_result(result)
    return result
