"""What `doctor` asks of the database."""

from __future__ import annotations

import sqlalchemy as sa

from turnkeeper.model import Status
from turnkeeper.store.db.database import is_postgresql
from turnkeeper.store.db.tables import IN_FLIGHT, LIVE, READY, runs


def durability_turned_off(connection: sa.Connection) -> list[str]:
    names = ("fsync", "synchronous_commit") if is_postgresql(connection) else ()
    return [name for name in names if connection.scalar(sa.select(sa.func.current_setting(name))) == "off"]


def queued_by_queue(connection: sa.Connection) -> list[tuple[str, int]]:
    queued = sa.or_(READY, sa.and_(IN_FLIGHT, runs.c.status == Status.QUEUED))
    query = sa.select(runs.c.queue, sa.func.count()).where(queued).group_by(runs.c.queue)
    return [(queue, count) for queue, count in connection.execute(query)]


def blocked(connection: sa.Connection) -> int:
    return connection.scalar(sa.select(sa.func.count()).where(LIVE, runs.c.status == Status.BLOCKED)) or 0


def spare_connections(connection: sa.Connection) -> int | None:
    query = "SELECT current_setting('max_connections')::int - sum(numbackends)::int FROM pg_stat_database"
    return connection.exec_driver_sql(query).scalar() if is_postgresql(connection) else None


def can_create_tables(connection: sa.Connection) -> bool:
    allowed = sa.func.has_schema_privilege(sa.func.current_schema(), "CREATE")
    return not is_postgresql(connection) or bool(connection.scalar(sa.select(allowed)))
