"""What is going on now, over all runs or one tenant's. Only live runs are read, so a long history costs nothing."""

from __future__ import annotations

from collections import Counter
from datetime import datetime
from typing import Any, NamedTuple

import sqlalchemy as sa

from turnkeeper.model import FOR_A_PERSON, Limit, RunInfo, Status
from turnkeeper.store.db import tables
from turnkeeper.store.db.columns import now
from turnkeeper.store.db.vault import has_request
from turnkeeper.store.fleet import limits
from turnkeeper.store.fleet.workers import LONG_DEAD
from turnkeeper.store.run import runs

_runs, _relative = tables.runs.c, tables.runs.alias("relative").c

# One cause is listed once: a blocked job without its plan, and a spent budget without the children that it holds.
_IS_BLOCKED = _runs.status == Status.BLOCKED
_HAS_A_BLOCKED_CHILD = sa.exists().where(_relative.parent_id == _runs.id, _relative.status == Status.BLOCKED)
_PARENT_LACKS_BUDGET = sa.exists().where(_relative.id == _runs.parent_id, has_request(_relative.waiting_for, "budget"))
_NEEDS_A_PERSON = sa.case(
    (_runs.cancel_requested, False),
    (_IS_BLOCKED & has_request(_runs.waiting_for, "budget") & _PARENT_LACKS_BUDGET, False),
    (has_request(_runs.waiting_for, *FOR_A_PERSON), True),
    else_=_IS_BLOCKED & ~(tables.of_kind(lambda kind: kind.has_jobs) & _HAS_A_BLOCKED_CHILD),
)


class Queue(NamedTuple):
    name: str
    statuses: Counter[str]
    ready_since: datetime | None


class WorkerState(NamedTuple):
    id: str
    queues: list[str]
    slots: int
    draining: bool
    started_at: datetime
    alive: bool
    running: int


def inbox(
    connection: sa.Connection, tenant: str | None, after: str | None, limit: int
) -> tuple[list[RunInfo], str | None]:
    """The runs that themselves wait for a person, oldest first, and the `after` of the next page if there is one."""
    query = sa.select(_runs.id).where(*_live(tenant), _NEEDS_A_PERSON)
    if after is not None:
        last = sa.select(_runs.created_at, _runs.id).where(_runs.id == after).correlate(None).scalar_subquery()
        query = query.where(sa.tuple_(_runs.created_at, _runs.id) > last)
    ids = connection.scalars(query.order_by(_runs.created_at, _runs.id).limit(limit + 1)).all()
    page = [run for run in runs.for_a_list(connection, ids[:limit]) if _needs_a_person(run)]
    return page, ids[limit - 1] if len(ids) > limit else None


def inbox_size(connection: sa.Connection, tenant: str | None, at_most: int) -> int:
    some = sa.select(_runs.id).where(*_live(tenant), _NEEDS_A_PERSON).order_by(_runs.created_at).limit(at_most)
    return connection.execute(sa.select(sa.func.count()).select_from(some.subquery())).scalar_one()


def failed_lately(connection: sa.Connection, tenant: str | None, seconds: float, at_most: int) -> int:
    failed: list[Any] = [tables.ENDED, _runs.status == Status.FAILED, _runs.updated_at >= now(-seconds)]
    some = sa.select(_runs.id).where(*failed, *([_runs.tenant == tenant] if tenant else [])).limit(at_most)
    return connection.execute(sa.select(sa.func.count()).select_from(some.subquery())).scalar_one()


def queues(connection: sa.Connection, tenant: str | None) -> list[Queue]:
    query = sa.select(_runs.queue, _runs.status, sa.func.count(), sa.func.min(_runs.due_at)).where(*_live(tenant))
    rows = connection.execute(query.group_by(_runs.queue, _runs.status)).all()
    ready_since = {queue: due_at for queue, status, _, due_at in rows if status == Status.QUEUED}
    statuses: dict[str, Counter[str]] = {}
    for queue, status, count, _ in rows:
        statuses.setdefault(queue, Counter())[status] = count
    return [Queue(queue, counts, ready_since.get(queue)) for queue, counts in sorted(statuses.items())]


def workers(connection: sa.Connection) -> list[WorkerState]:
    """Those that went silent within the last hour too."""
    load = sa.select(_runs.worker, sa.func.count()).where(tables.IN_FLIGHT, _runs.status == Status.RUNNING)
    running = {each[0]: each[1] for each in connection.execute(load.group_by(_runs.worker))}
    row = tables.workers.c
    query = sa.select(row.id, row.queues, row.slots, row.draining, row.started_at, row.expires_at > now())
    rows = connection.execute(query.where(~LONG_DEAD).order_by(row.id))
    return [WorkerState._make((*each, running.get(each.id, 0))) for each in rows]


def limits_for(connection: sa.Connection, tenant: str | None) -> list[Limit]:
    """All that are in force, or the one that is on this tenant."""
    own = None if tenant is None else [f"tenant:{tenant}"]
    in_force = limits.in_force(connection, own)
    return [*(limits.applying(in_force, own) if own else in_force).values()]


def _live(tenant: str | None) -> list[Any]:
    return [tables.LIVE] if tenant is None else [tables.LIVE, _runs.tenant == tenant]


def _needs_a_person(run: RunInfo) -> bool:
    asks = any(request.needs_a_person and request.run_id == run.id for request in run.waiting_for)
    return asks or run.status == Status.BLOCKED
