"""A thread's runs go one at a time, in the order of their starts. Whoever has locked one has locked the thread."""

from __future__ import annotations

import sqlalchemy as sa

from turnkeeper.earlier import RECORD
from turnkeeper.errors import WrongStatus
from turnkeeper.model import Status
from turnkeeper.store.db.tables import LIVE_IN_A_THREAD, runs, threads
from turnkeeper.store.run.transitions import BEHIND, LockedRun
from turnkeeper.store.thread import endings
from turnkeeper.store.waits import requests


def live_ids(connection: sa.Connection, first_id: str) -> list[str]:
    """The one under way comes first."""
    query = sa.select(runs.c.id).where(LIVE_IN_A_THREAD, runs.c.first_id == first_id)
    return list(connection.scalars(query.order_by(runs.c.position)))


def line_up(run: LockedRun) -> None:
    requests.open(run, {"id": "thread", "kind": "thread"})
    run.park(BEHIND)


def line_up_again(run: LockedRun) -> None:
    """For a retry."""
    if run.connection.scalar(sa.select(threads.c.runs).where(threads.c.run_id == run.first_id)) != run.position:
        raise WrongStatus(f"The thread of run {run.id} has gone on without it. Send its message again, or fork it.")
    if live_ids(run.connection, run.first_id):
        line_up(run)
    else:
        _note_earlier(run)


def advance(run: LockedRun) -> None:
    """Let the first run of this one's thread that has not ended go on."""
    live = (each for each in map(run.relative, live_ids(run.connection, run.first_id)) if not each.status.ended)
    if (head := next(live, None)) and (held := head.requests("thread")):
        _note_earlier(head)
        head.close(*held)
        if head.waiting_for and head.status == Status.WAITING:
            head.park(requests.describe(head.waiting_for))
        head.wake()


def _note_earlier(run: LockedRun) -> None:
    if run.position > 1:
        run.store({RECORD: endings.before(run).dumps()}, ())
