"""The last tick of each schedule."""

from __future__ import annotations

from datetime import datetime

import sqlalchemy as sa

from turnkeeper.starts import NewRun
from turnkeeper.store.db import tables
from turnkeeper.store.db.dialects import insert
from turnkeeper.store.db.tables import schedules
from turnkeeper.store.thread import starting


def tick(connection: sa.Connection, name: str, at: datetime, new: NewRun, overlap: bool) -> str:
    """Start the tick's run, and return its id or why there is none. A skipped tick is spent too."""
    connection.execute(insert(connection, schedules).values(name=name).on_conflict_do_nothing())
    last = connection.execute(sa.select(schedules).where(schedules.c.name == name).with_for_update()).one()
    if last.tick and last.tick >= at:
        return "skipped: this tick was handled"
    live = sa.select(tables.runs.c.id).where(tables.runs.c.id == last.run_id, tables.runs.c.ended_at.is_(None))
    busy = not overlap and last.run_id and connection.scalar(live)
    run_id = last.run_id if busy else starting.start(connection, new).id
    connection.execute(sa.update(schedules).where(schedules.c.name == name).values(tick=at, run_id=run_id))
    return f"skipped: run {run_id} is still going" if busy else str(run_id)
