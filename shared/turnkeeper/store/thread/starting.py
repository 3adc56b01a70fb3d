"""Stores a new run, as the next of its thread if it names one."""

from __future__ import annotations

import sqlalchemy as sa

from turnkeeper.errors import InvalidInput, ThreadBusy
from turnkeeper.model import RunInfo
from turnkeeper.starts import NewRun
from turnkeeper.store.db import tables
from turnkeeper.store.db.dialects import lock_name
from turnkeeper.store.db.tables import threads
from turnkeeper.store.run import creation, runs, trees
from turnkeeper.store.run.transitions import locked
from turnkeeper.store.thread import order


def start(connection: sa.Connection, new: NewRun) -> RunInfo:
    """A run of a thread needs a transaction. Nothing is written before a refusal."""
    if new.thread is None:
        return creation.create(connection, new)
    first_id, count = lock(connection, new.tenant or "", new.thread) or (new.id, 0)
    if row := creation.existing(connection, new):
        return runs.info(row)
    live = order.live_ids(connection, first_id)
    if live and new.on_busy == "reject":
        raise ThreadBusy(f"The thread {new.thread!r} is busy with run {live[0]}. Wait for that, or cancel it.")
    if count and "history" in new.records:
        raise InvalidInput(f"The thread {new.thread!r} has a history of its own. Only its first run can be given one.")
    created = creation.create(connection, new, thread=new.thread, first_id=first_id, position=count + 1)
    if created.id != new.id:
        return created
    at = sa.select(tables.runs.c.created_at).filter_by(id=new.id).scalar_subquery()
    row = {"run_id": first_id, "tenant": new.tenant or "", "name": new.thread, "runs": count + 1, "updated_at": at}
    connection.execute((sa.update(threads).filter_by(run_id=first_id) if count else sa.insert(threads)).values(row))
    with locked(connection, new.id) as run:
        order.line_up(run)
        if new.on_busy == "interrupt":
            for run_id in reversed(live):
                trees.cancel(run.relative(run_id))
        elif live:
            run.relative(live[0]).emit("message.queued", run_id=new.id)
        order.advance(run)
    return runs.get(connection, new.id, explained=False)


def lock(connection: sa.Connection, tenant: str, name: str) -> tuple[str, int] | None:
    """The thread's first run and its number of runs. The lock on the name also covers a thread that has no row yet."""
    lock_name(connection, tenant, name)
    query = sa.select(threads.c.run_id, threads.c.runs).filter_by(tenant=tenant, name=name).join(tables.runs)
    row = connection.execute(query.with_for_update(of=tables.runs, key_share=True)).first()
    return (row.run_id, row.runs) if row else None


def stop(connection: sa.Connection, tenant: str, name: str, by: str) -> list[str]:
    """Cancel the run under way and those behind it, and return the ids of all that this ends."""
    if (thread := lock(connection, tenant, name)) is None:
        return []
    with locked(connection, thread[0], by) as first:
        live = order.live_ids(connection, first.id)
        return [each for run_id in reversed(live) for each in trees.cancel(first.relative(run_id))]
