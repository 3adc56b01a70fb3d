"""What `doctor` asks of the database."""

from __future__ import annotations

import secrets

import sqlalchemy as sa

from turnkeeper.model import Status
from turnkeeper.store.db.columns import now
from turnkeeper.store.db.dialects import is_postgresql
from turnkeeper.store.db.tables import IN_FLIGHT, LIVE, READY, TIMED, metadata, results, runs
from turnkeeper.store.db.vault import has_request


def durability_turned_off(connection: sa.Connection) -> list[str]:
    names = ("fsync", "synchronous_commit") if is_postgresql(connection) else ()
    return [name for name in names if connection.scalar(sa.select(sa.func.current_setting(name))) == "off"]


def queued_by_queue(connection: sa.Connection) -> list[tuple[str, int]]:
    queued = sa.or_(READY, sa.and_(IN_FLIGHT, runs.c.status == Status.QUEUED))
    query = sa.select(runs.c.queue, sa.func.count()).where(queued).group_by(runs.c.queue)
    return [(queue, count) for queue, count in connection.execute(query)]


def blocked(connection: sa.Connection) -> int:
    return connection.scalar(sa.select(sa.func.count()).where(LIVE, runs.c.status == Status.BLOCKED)) or 0


def retrying(connection: sa.Connection) -> list[tuple[str, int]]:
    """How many runs of each agent wait out an error."""
    query = sa.select(runs.c.name, sa.func.count()).where(TIMED, runs.c.retries > 0).group_by(runs.c.name)
    return [(name, count) for name, count in connection.execute(query.where(has_request(runs.c.waiting_for, "retry")))]


def try_a_write(connection: sa.Connection) -> None:
    """It is rolled back. The row fits no page that is there, so a full disk refuses it too."""
    row = {"id": "doctor", "name": "", "body": secrets.token_urlsafe(2**17), "checksum": "", "at": now()}
    with connection.begin() as transaction:
        connection.exec_driver_sql("BEGIN")
        connection.execute(sa.insert(results).values(row))
        transaction.rollback()


def unusable_tables(connection: sa.Connection) -> list[str]:
    def is_usable(table: str) -> bool:
        rights = (sa.func.has_table_privilege(table, it) for it in ("SELECT", "INSERT", "UPDATE", "DELETE"))
        return all(connection.execute(sa.select(*rights)).one())

    return [table for table in metadata.tables if is_postgresql(connection) and not is_usable(table)]


def spare_connections(connection: sa.Connection) -> int | None:
    query = "SELECT current_setting('max_connections')::int - sum(numbackends)::int FROM pg_stat_database"
    return connection.exec_driver_sql(query).scalar() if is_postgresql(connection) else None


def can_create_tables(connection: sa.Connection) -> bool:
    allowed = sa.func.has_schema_privilege(sa.func.current_schema(), "CREATE")
    return not is_postgresql(connection) or bool(connection.scalar(sa.select(allowed)))
