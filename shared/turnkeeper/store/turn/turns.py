"""A turn's claim and its writes. Every write is conditional on the claim's epoch."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

import sqlalchemy as sa

from turnkeeper.errors import RunNotFound, UnreadableValue
from turnkeeper.model import Status
from turnkeeper.starts import NewRun
from turnkeeper.store.db.columns import now
from turnkeeper.store.db.database import Database
from turnkeeper.store.db.tables import runs
from turnkeeper.store.run import budgets, trees, unreadable
from turnkeeper.store.run.events import NewEvent
from turnkeeper.store.run.transitions import LockedRun, NeedsLock, locked
from turnkeeper.store.turn.claims import Claim, Ticket
from turnkeeper.store.turn.group_commit import NOW, GroupCommit, RowCopy, Write
from turnkeeper.store.waits import requests

_COLUMNS = ("checkpoint", "turns", "usage", "drafting")


class Superseded(Exception):
    """The epoch has moved: the run belongs to another turn now."""


@dataclass
class Changes:
    """What one write stores. A field that is None stays as it is."""

    checkpoint: dict[str, Any] | None = None
    turns: int | None = None
    usage: dict[str, Any] | None = None
    records: dict[str, str] = field(default_factory=dict)
    drop: list[str] = field(default_factory=list)
    events: list[NewEvent] = field(default_factory=list)
    seconds: float = 0
    drafting: bool | None = None
    children: list[tuple[NewRun, bool]] = field(default_factory=list)
    """Runs to start, and whether each is detached."""
    requests: list[requests.Request] = field(default_factory=list)
    """Requests to open. One that is open, or was answered since the claim, is passed over."""
    closes: list[str] = field(default_factory=list)
    actions: list[Callable[[LockedRun], object]] = field(default_factory=list)

    def add(self, later: Changes) -> None:
        """Make one write of the two."""
        self.drop = [name for name in self.drop if name not in later.records]
        self.records |= later.records
        for name in ("drop", "events", "children", "requests", "closes", "actions"):
            getattr(self, name).extend(getattr(later, name))
        for name in _COLUMNS:
            setattr(self, name, getattr(self if getattr(later, name) is None else later, name))


def claim(database: Database, ticket: Ticket, worker: str) -> Claim | None:
    """Take the run, unless the ticket is stale. One that cannot be read blocks, and is left as it is."""
    try:
        return _claim(database, ticket, worker)
    except UnreadableValue as error:
        ours = [(Status.QUEUED, ticket.epoch), (Status.RUNNING, ticket.epoch + 1)]
        unreadable.block_turn(database, ticket.run_id, error, sa.tuple_(runs.c.status, runs.c.epoch).in_(ours))
        return None


def _claim(database: Database, ticket: Ticket, worker: str) -> Claim | None:
    expected = {"epoch": ticket.epoch, "status": Status.QUEUED}

    def changes(clock: object) -> dict[str, Any]:
        taken = {"status": Status.RUNNING, "epoch": ticket.epoch + 1, "worker": worker}
        return taken | {"published_at": clock, "updated_at": clock}

    if not database.embedded and (seen := GroupCommit.of(database).make(Write(ticket.run_id, expected, changes(NOW)))):
        return Claim.of(seen.row, seen.version)
    update = sa.update(runs).filter_by(id=ticket.run_id, **expected).values(changes(now())).returning(runs)
    with database.one_write() as connection:
        row = connection.execute(update).mappings().first()
    return Claim.of(row) if row else None


def held(database: Database, run_id: str, epoch: int, worker: str) -> Claim | None:
    """The claim that this worker has made at this epoch, if it still stands."""
    query = sa.select(runs).filter_by(id=run_id, epoch=epoch, status=Status.RUNNING, worker=worker)
    with database.connect() as connection:
        row = connection.execute(query).mappings().first()
    return Claim.of(row) if row else None


class Stopping(Exception):
    """A cancel was asked for, so the turn may start nothing."""


def standing(database: Database, run_ids: Collection[str]) -> dict[str, tuple[int, bool]]:
    """Each run's epoch, and whether a cancel was asked for."""
    query = sa.select(runs.c.id, runs.c.epoch, runs.c.cancel_requested).where(runs.c.id.in_(run_ids))
    with database.connect() as connection:
        return {row.id: (row.epoch, row.cancel_requested) for row in connection.execute(query)}


def sessions(database: Database, run_ids: Collection[str]) -> dict[str, dict[str, str]]:
    """Of the runs that have not ended."""
    query = sa.select(runs.c.id, runs.c.sessions).where(runs.c.id.in_(run_ids), runs.c.ended_at.is_(None))
    with database.connect() as connection:
        return {row.id: row.sessions or {} for row in connection.execute(query)}


@contextmanager
def owning(database: Database, claim: Claim) -> Iterator[LockedRun]:
    """The run under its lock, if it is still this turn's."""
    try:
        with database.transaction() as connection, locked(connection, claim.id) as run:
            if run.epoch != claim.epoch:
                raise Superseded
            yield run
    except RunNotFound:
        raise Superseded from None
    claim.latest.row, claim.latest.version = run.columns, run.version or claim.latest.version


def write(database: Database, claim: Claim, number: int, change: Callable[[LockedRun], None]) -> None:
    """Make the turn's write with this number, unless it was made already and only its reply was lost.

    `change` may be called twice, so it must change nothing but the run that it is given.
    """

    def numbered(run: LockedRun) -> None:
        if run.writes < number:
            run.set(writes=number)
            change(run)

    if claim.latest.version and not claim.latest.row["cancel_requested"]:
        with suppress(NeedsLock):
            numbered(copy := RowCopy(claim.latest))
            if stored := GroupCommit.of(database).make(copy.as_write()):
                claim.latest.row, claim.latest.version = copy.columns, stored.version
                return
    with owning(database, claim) as run:
        numbered(run)


def save(database: Database, claim: Claim, number: int, changes: Changes) -> None:
    """Store progress in the middle of a turn."""
    write(database, claim, number, lambda run: apply(run, claim, changes))


def apply(run: LockedRun, claim: Claim, changes: Changes) -> None:
    with budgets.rolling_up(run):
        given = {name: getattr(changes, name) for name in _COLUMNS}
        run.set(seconds=run.seconds + changes.seconds, **{name: new for name, new in given.items() if new is not None})
    run.store(changes.records, changes.drop)
    for type, data in changes.events:
        run.emit(type, **data)
    if changes.children and run.cancel_requested:
        raise Stopping
    for child, detached in changes.children:
        trees.start_child(run, child, detached)
    if changes.closes:
        run.close(*({"id": request_id} for request_id in changes.closes))
    if changes.requests:
        arrived = run.mail_since(claim.mail)
        known = {request["id"] for request in run.waiting_for} | {mail.data.get("request") for mail in arrived}
        started = {child.id for child, _ in changes.children}
        for opened in (requests.open(run, request) for request in changes.requests if request["id"] not in known):
            if opened["kind"] == "child" and opened["child_id"] not in started:
                trees.await_child(run, opened)
    for act in changes.actions:
        act(run)
