"""What becomes of the runs of a host that is gone."""

from __future__ import annotations

from collections.abc import Collection
from typing import NamedTuple

import sqlalchemy as sa

from turnkeeper import kinds, queues
from turnkeeper.model import FOR_A_PERSON, Status
from turnkeeper.store.db import tables
from turnkeeper.store.db.columns import now
from turnkeeper.store.db.database import Database
from turnkeeper.store.run import runs, trees
from turnkeeper.store.run.filters import Only, within
from turnkeeper.store.run.transitions import LockedRun, locked
from turnkeeper.store.waits import holds

_runs = tables.runs.c


class Whereabouts(NamedTuple):
    id: str
    queue: str
    has_ended: bool
    waits_for: set[str]
    ready_seconds: float | None
    """For how long its turn has been due."""


def whereabouts(connection: sa.Connection, run_ids: Collection[str]) -> list[Whereabouts]:
    ready_at = sa.case((_runs.status == Status.QUEUED, _runs.due_at))
    query = sa.select(_runs.id, _runs.queue, _runs.ended_at, _runs.waiting_for, ready_at, now())
    return [
        Whereabouts(id, queue, bool(ended), {each["kind"] for each in waits}, since and (at - since).total_seconds())
        for id, queue, ended, waits, since, at in connection.execute(query.where(_runs.id.in_(run_ids)))
    ]


def pinned_queues(connection: sa.Connection) -> list[str]:
    return list(connection.scalars(sa.select(_runs.queue).where(tables.PINNED).distinct()))


def give_up_on(database: Database, queue: str, only: Only | None) -> None:
    """A job on a URL goes to another host. One on a path waits for its own, unless it is being cancelled."""
    query = sa.select(_runs.id).where(tables.PINNED, _runs.queue == queue, within(only)).order_by(_runs.depth.desc())
    with database.connect() as connection:
        run_ids = connection.scalars(query).all()
    for run_id in run_ids:
        with database.transaction() as connection, locked(connection, run_id) as run:
            if run.status.ended or run.queue != queue:
                continue
            if run.cancel_requested:
                _unpin(run)
                trees.settle(run)
            elif kinds.of(run).supervises and queues.is_portable(queue):
                _move(run)
            else:
                holds.release(run, ["merge:", "agent:"])


def _move(job: LockedRun) -> None:
    for row in runs.descendants(job.connection, job.id, live=True):
        if (each := job.relative(row.id)).queue == job.queue:
            _unpin(each)
    trees.sweep(job, spare_detached=False)
    _unpin(job)
    holds.release(job, holds.WHILE_WORKING)
    if job.status not in (Status.BLOCKED, Status.PAUSED) and not job.requests(*FOR_A_PERSON):
        job.enqueue()


def _unpin(run: LockedRun) -> None:
    run.emit("host.lost", host=queues.host_of(run.queue))
    run.fence()
    if run.status in (Status.RUNNING, Status.QUEUED):
        run.enqueue()
    runs.route(run, queues.anywhere(run.queue), pinned=False)
