"""What `doctor` asks of the database."""

from __future__ import annotations

import sqlalchemy as sa

from turnkeeper.model import Status
from turnkeeper.store.database import is_postgresql
from turnkeeper.store.tables import IN_FLIGHT, READY, runs


def durability_turned_off(connection: sa.Connection) -> list[str]:
    names = ("fsync", "synchronous_commit") if is_postgresql(connection) else ()
    return [name for name in names if connection.scalar(sa.select(sa.func.current_setting(name))) == "off"]


def queued_by_name(connection: sa.Connection) -> list[tuple[str, str, int]]:
    """Each queue that has queued runs, with their name and their number."""
    queued = sa.or_(READY, sa.and_(IN_FLIGHT, runs.c.status == Status.QUEUED))
    query = sa.select(runs.c.queue, runs.c.name, sa.func.count()).where(queued).group_by(runs.c.queue, runs.c.name)
    return [(queue, name, count) for queue, name, count in connection.execute(query)]


def can_create_tables(connection: sa.Connection) -> bool:
    allowed = sa.func.has_schema_privilege(sa.func.current_schema(), "CREATE")
    return not is_postgresql(connection) or bool(connection.scalar(sa.select(allowed)))
