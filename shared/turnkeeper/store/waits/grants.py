"""Waiting for a hold, and being given it in the order of asking."""

from __future__ import annotations

from collections.abc import Collection, Sequence

import sqlalchemy as sa

from turnkeeper.store.db import tables
from turnkeeper.store.db.columns import now
from turnkeeper.store.db.database import Database
from turnkeeper.store.db.tables import runs
from turnkeeper.store.fleet import limits
from turnkeeper.store.run.filters import Only, within
from turnkeeper.store.run.transitions import LockedRun, locked
from turnkeeper.store.waits import holds, requests
from turnkeeper.store.waits.holds import Want

_PENDING = (
    sa.select(tables.holds, runs.c.depth, now().label("now"))
    .join(runs)
    .where(~tables.holds.c.granted)
    .order_by(tables.holds.c.since)
)


def ask(run: LockedRun, wants: Sequence[Want]) -> str | None:
    """The hold that the run got. If it got none, it has a request that a dispatcher answers."""
    name, obstacles = holds.take(run, wants)
    run.close(*run.requests("capacity"))
    if name is None:
        names = [want.name for want in wants]
        requests.open(run, {"id": f"capacity-{run.seq}", "kind": "capacity", "on": names, "why": obstacles})
    return name


def grantable(connection: sa.Connection, *conditions: sa.ColumnElement[bool]) -> list[str]:
    """The runs whose pending requests could be granted now."""
    if not (rows := connection.execute(_PENDING.where(*conditions)).all()):
        return []
    names = {row.name for row in rows}
    taken, in_force = holds.holders(connection, names), limits.in_force(connection, names)
    found: dict[str, None] = {}
    for row in rows:
        lent = row.depth > 1  # It may have a driver.
        want = Want(row.name, row.capacity, row.hours)
        if row.run_id not in found and not holds.obstacle(
            want, taken[row.name] - lent, in_force.get(row.name), row.now
        ):
            found[row.run_id] = None
            taken[row.name] += not lent
    return list(found)


def grant_due(database: Database, queues: Collection[str], only: Only | None) -> None:
    with database.connect() as connection:
        run_ids = grantable(connection, runs.c.queue.in_(queues), within(only))
    for run_id in run_ids:
        with database.transaction() as connection, locked(connection, run_id) as run:
            wants = holds.pending(connection, run_id)
            if not (asking := run.requests("capacity")):
                holds.release(run, ())
            elif wants and holds.take(run, wants)[0]:
                requests.answer(run, asking[0], "granted")


def revoke_from_the_suspended(database: Database, only: Only, seconds: float) -> None:
    """For `turnkeeper run`, which takes no other run's turns: a suspended one must not keep it from merging."""
    below = runs.alias()
    is_ready = (below.c.status == "queued") & below.c.published_at.is_(None) & (below.c.due_at <= now(-seconds))
    stands = sa.exists().where((below.c.id == runs.c.id) | (below.c.parent_id == runs.c.id), is_ready)
    query = sa.select(runs.c.id).join(tables.holds).where(stands, within(only).is_not(True)).distinct()
    with database.connect() as connection:
        run_ids = connection.scalars(query.where(~tables.holds.c.name.startswith("lock:"))).all()
    for run_id in run_ids:
        with database.transaction() as connection, locked(connection, run_id) as run:
            holds.release(run, holds.WHILE_WORKING)
