"""What the dispatcher reads and writes. Each query uses a partial index, so idle and ended runs cost nothing."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

import sqlalchemy as sa

from turnkeeper.errors import RunNotFound, UnreadableValue
from turnkeeper.log import warn
from turnkeeper.model import RunError, Status
from turnkeeper.store.db import notifications, tables
from turnkeeper.store.db.columns import now
from turnkeeper.store.db.database import Database
from turnkeeper.store.db.tables import HAS_DEADLINE, IN_FLIGHT, QUEUED_CHILD, READY, TIMED, gates, of_kind, runs
from turnkeeper.store.fleet import backlog, limits
from turnkeeper.store.run import controls, trees, unreadable
from turnkeeper.store.run.filters import Only, within
from turnkeeper.store.run.transitions import LockedRun, locked
from turnkeeper.store.turn.claims import Ticket

_BATCH = 500
_HOLDER = sa.case((runs.c.sessions.is_not(None), runs.c.worker))
_TICKET = (runs.c.id, runs.c.epoch, runs.c.name, runs.c.step, runs.c.queue, _HOLDER)


def _unlocked(*conditions: Any) -> sa.ColumnElement[bool]:
    """A dispatcher waits for no row: it would deadlock with a cancel, which locks a tree in another order."""
    chosen = sa.select(runs.c.id).where(*conditions).correlate(None)
    return runs.c.id.in_(chosen.with_for_update(key_share=True, skip_locked=True))


def _stamp(condition: Any) -> sa.Executable:
    return sa.update(runs).where(_unlocked(condition)).values(published_at=now(), filed=False).returning(*_TICKET)


_MARK_PUBLISHED = _stamp(runs.c.id.in_(sa.bindparam("run_ids", expanding=True)) & READY)
_FEW = 8
_SOON = sa.select(gates.c.opens_at).where(gates.c.queue.in_(sa.bindparam("queues", expanding=True)))
_SOON = _SOON.where(gates.c.opens_at <= now(sa.literal_column("1")))
_STATE = sa.select(
    now().label("clock"),
    sa.select(sa.func.min(runs.c.due_at)).where(TIMED).scalar_subquery(),
    _SOON.where(gates.c.opens_at > now()).with_only_columns(sa.func.min(gates.c.opens_at)).scalar_subquery(),
    _SOON.where(gates.c.opens_at <= now()).exists(),
    limits.ANY_IN_FORCE,
    sa.select(sa.func.min(runs.c.published_at)).where(IN_FLIGHT).scalar_subquery(),
).subquery()
_FIRST_ARRIVALS = backlog.newest_arrivals(_FEW + 1).subquery()
_OUTLOOK = sa.select(_STATE, _FIRST_ARRIVALS).outerjoin(_FIRST_ARRIVALS, sa.true())
_ALIKE = (runs.c.queue, runs.c.tenant, runs.c.status, runs.c.subjects, runs.c.limited)
_LOAD = sa.select(*_ALIKE, sa.func.count()).where(IN_FLIGHT).group_by(*_ALIKE)


class Load(NamedTuple):
    queue: str
    tenant: str
    status: str
    subjects: list[str]
    limited: bool
    runs: int


class Outlook(NamedTuple):
    next_timer: float | None
    """Seconds until a waiting run is due."""
    next_gate: float | None
    """Seconds until a gate opens, if one does within a second."""
    has_gate_due: bool
    has_limits: bool
    is_busy: bool
    """A turn is in flight."""
    arrivals: backlog.Arrivals | None
    """None if there are more than a few."""


def outlook(connection: sa.Connection, queues: Sequence[str]) -> Outlook:
    """One statement that says which others a pass can do without."""
    rows = connection.execute(_OUTLOOK, {"queues": queues}).all()
    clock, *times, has_gate_due, has_limits, is_busy = rows[0][:6]
    next_timer, next_gate = (at and max((at - clock).total_seconds(), 0) for at in times)
    arrivals = backlog.by_lane(rows if rows[0].id else ()) if len(rows) <= _FEW else None
    return Outlook(next_timer, next_gate, bool(has_gate_due), bool(has_limits), bool(is_busy), arrivals)


def load(connection: sa.Connection) -> list[Load]:
    """How many runs are in the broker or running."""
    return [Load(*row) for row in connection.execute(_LOAD)]


def mark_published(connection: sa.Connection, run_ids: list[str], subjects: list[str], limited: bool) -> list[Ticket]:
    rows = connection.execute(_MARK_PUBLISHED, {"run_ids": run_ids, "subjects": subjects, "limited": limited})
    tickets = map(Ticket._make, rows)
    return sorted(tickets, key=lambda ticket: run_ids.index(ticket.run_id))


def mark_limited(connection: sa.Connection, subjects: list[str]) -> None:
    """For the runs in flight that were published under no limit, when one has come into force."""
    _recall(connection, runs.c.subjects == subjects, ~runs.c.limited)
    notifications.notify(connection, notifications.WORK)


@contextmanager
def changing_limit(database: Database, subject: str) -> Iterator[sa.Connection]:
    """The new limit holds for the runs that the old one held, and for the turns that are already in the broker."""
    with database.transaction() as connection:
        backlog.lock(connection)  # Before the limit's row, in which a dispatcher notes its pace.
        yield connection
        backlog.reopen_for(connection, subject)
        in_flight = {tuple(each.subjects) for each in load(connection)}
        in_force = limits.in_force(connection, set().union(*in_flight))
        for subjects in in_flight:
            if subject in (limit.subject for limit in limits.applying(in_force, subjects).values()):
                _recall(connection, runs.c.subjects == list(subjects))
        notifications.notify(connection, notifications.WORK)


def _recall(connection: sa.Connection, *conditions: Any) -> None:
    """Void the tickets that are out, and keep the turns that run from publishing their own successors."""
    is_out = runs.c.status == Status.QUEUED
    voided = {
        "epoch": runs.c.epoch + sa.case((is_out, 1), else_=0),
        "published_at": sa.case((~is_out, runs.c.published_at)),
    }
    connection.execute(sa.update(runs).where(_unlocked(IN_FLIGHT, *conditions)).values(limited=True, **voided))


def unclaimed(connection: sa.Connection, only: Only | None) -> list[tuple[Ticket, float]]:
    """Tickets that were sent and not yet claimed, oldest first, with their ages in seconds."""
    query = sa.select(*_TICKET, runs.c.published_at, now()).where(IN_FLIGHT, runs.c.status == Status.QUEUED)
    rows = connection.execute(query.where(within(only)).order_by(runs.c.published_at))
    return [(Ticket(*row[:-2]), (row[-1] - row[-2]).total_seconds()) for row in rows]


def mark_replaced(connection: sa.Connection, run_ids: Collection[str], older_than: float) -> list[Ticket]:
    stale = (runs.c.status == Status.QUEUED) & (runs.c.published_at <= now(-older_than))
    return [Ticket(*row) for row in connection.execute(_stamp(runs.c.id.in_(run_ids) & stale))]


def hand_back(connection: sa.Connection, ticket: Ticket) -> None:
    """Return a ticket unused, so that another worker gets the run without waiting for it to be missed."""
    unused = (runs.c.id == ticket.run_id) & (runs.c.epoch == ticket.epoch) & (runs.c.status == Status.QUEUED)
    connection.execute(sa.update(runs).where(unused).values(published_at=None))
    notifications.notify(connection, notifications.WORK)


def running(connection: sa.Connection, older_than: float) -> list[tuple[str, int]]:
    """The id and epoch of each turn that was claimed at least this long ago."""
    query = sa.select(runs.c.id, runs.c.epoch).where(IN_FLIGHT, runs.c.status == Status.RUNNING)
    return [(row.id, row.epoch) for row in connection.execute(query.where(runs.c.published_at <= now(-older_than)))]


def on_live_workers(connection: sa.Connection) -> set[str]:
    """The ids of the running runs whose worker still announces itself."""
    alive = sa.select(tables.workers.c.id).where(tables.workers.c.expires_at > now())
    return set(connection.scalars(sa.select(runs.c.id).where(IN_FLIGHT, runs.c.worker.in_(alive))))


def _change_each(database: Database, run_ids: Iterable[str], change: Callable[[LockedRun], object]) -> None:
    """A run that was erased meanwhile, or that cannot be read, holds up no other."""
    for run_id in run_ids:
        try:
            with suppress(RunNotFound), database.transaction() as connection, locked(connection, run_id) as run:
                change(run)
        except UnreadableValue as error:
            warn(f"Run {run_id} is blocked", error)
            with database.transaction() as connection:
                unreadable.block(connection, run_id, error)


def take_over(database: Database, run_id: str, epoch: int) -> bool:
    """Queue a run again whose turn has lost its lease."""
    taken = []

    def recover(run: LockedRun) -> None:
        if (run.epoch, run.status) == (epoch, Status.RUNNING):
            run.void_draft()
            run.fence()
            run.set(deaths=run.deaths + 1)
            run.emit("run.recovered", step=run.step, worker=run.worker)
            trees.settle(run) if run.cancel_requested else run.enqueue()
            taken.append(run)

    _change_each(database, [run_id], recover)
    return bool(taken)


def wake_due(database: Database) -> None:
    """Queue the waiting runs whose time has come."""
    query = sa.select(runs.c.id).where(TIMED, runs.c.due_at <= now()).order_by(runs.c.due_at).limit(_BATCH)
    with database.connect() as connection:
        due = connection.scalars(query).all()
    _change_each(database, due, controls.wake_if_due)


def pass_time(database: Database) -> None:
    """For tests: make every time that a run or a cooldown waits for come now."""
    with database.transaction() as connection:
        backlog.lock(connection)
        connection.execute(sa.update(tables.limits).values(cooldown_until=None))
        backlog.reopen(connection)
        waiting = connection.scalars(sa.select(runs.c.id).where(TIMED)).all()
    for run_id in waiting:
        with database.transaction() as connection, locked(connection, run_id) as run:
            over = {"until": run.now.isoformat()}
            run.set(due_at=run.now, waiting_for=[each | over if "until" in each else each for each in run.waiting_for])


def enforce_deadlines(database: Database) -> Sequence[str]:
    """Returns the ids of the runs that were late."""
    with database.connect() as connection:
        late = connection.scalars(
            sa.select(runs.c.id).where(HAS_DEADLINE, runs.c.deadline_at <= now()).limit(_BATCH)
        ).all()
    _change_each(database, late, _end_as_late)
    return late


def _end_as_late(run: LockedRun) -> None:
    if run.deadline_at:
        message = f"Its deadline passed at {run.deadline_at:%F %T} UTC. `turnkeeper retry` lets it go on without one."
        trees.cancel(run, RunError(type="DeadlineExceeded", message=message))


def fail_orphans(database: Database, served: Collection[str], older_than: float, only: Only | None) -> Sequence[str]:
    """A parent that has a worker must not wait for ever on a child that has none. Returns the ids of those."""
    parents = runs.alias()
    parent_is_served = sa.exists().where(parents.c.id == runs.c.parent_id, parents.c.queue.in_(served))
    stranded = (
        QUEUED_CHILD,
        of_kind(lambda kind: kind.runs_user_code),
        runs.c.due_at <= now(-older_than),
        runs.c.queue.not_in(served),
        parent_is_served,
        within(only),
    )
    with database.connect() as connection:
        orphans = connection.scalars(sa.select(runs.c.id).where(*stranded).limit(_BATCH)).all()

    def fail(run: LockedRun) -> None:
        if run.status == Status.QUEUED:
            message = f'No worker has had the {run.kind} "{run.name}" for {older_than:g} s. Give it to a worker.'
            run.fence()
            trees.end(run, Status.FAILED, error=RunError(type="NoWorker", message=message).model_dump())

    _change_each(database, orphans, fail)
    return orphans
