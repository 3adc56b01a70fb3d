"""A turn's claim and its writes. Every write is conditional on the claim's epoch."""

from __future__ import annotations

import json
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import sqlalchemy as sa

from turnkeeper.encoding import dumps
from turnkeeper.errors import RunNotFound
from turnkeeper.model import Status
from turnkeeper.starts import NewRun
from turnkeeper.store.db.columns import now
from turnkeeper.store.db.database import Database
from turnkeeper.store.db.tables import runs
from turnkeeper.store.run import budgets, records, trees
from turnkeeper.store.run.events import NewEvent
from turnkeeper.store.run.transitions import LockedRun, locked
from turnkeeper.store.turn.claims import Claim, Ticket
from turnkeeper.store.turn.group_commit import Batches, Reply
from turnkeeper.store.turn.moves import Act, Move
from turnkeeper.store.waits import requests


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


_CLAIMED = [runs.c[field] for field in Claim._fields]
_THIS = (runs.c.id == sa.bindparam("run_id")) & (runs.c.epoch == sa.bindparam("at_epoch"))
_CLAIM = (
    sa.update(runs)
    .where(_THIS, runs.c.status == Status.QUEUED)
    .values(
        status=Status.RUNNING, epoch=runs.c.epoch + 1, worker=sa.bindparam("by"), published_at=now(), updated_at=now()
    )
    .returning(*_CLAIMED)
)
_HELD = sa.select(*_CLAIMED).where(_THIS, runs.c.status == Status.RUNNING, runs.c.worker == sa.bindparam("by"))


def claim(database: Database, ticket: Ticket, worker: str) -> Claim | None:
    """Take the run, unless the ticket is stale."""
    move = Move(ticket.run_id, "claim", {"epoch": ticket.epoch, "worker": worker})
    if not database.embedded and (found := Batches.of(database).make(move)):
        return Claim(**json.loads(found))
    with database.one_write() as connection:
        row = connection.execute(_CLAIM, {"run_id": ticket.run_id, "at_epoch": ticket.epoch, "by": worker}).first()
    return Claim(*row) if row else None


def held(database: Database, run_id: str, epoch: int, worker: str) -> Claim | None:
    """The claim that this worker has made at this epoch, if it still stands."""
    with database.connect() as connection:
        row = connection.execute(_HELD, {"run_id": run_id, "at_epoch": epoch, "by": worker}).first()
    return Claim(*row) if row else None


class Stopping(Exception):
    """A cancel was asked for, so the turn may start nothing."""


def standing(database: Database, run_ids: Collection[str]) -> dict[str, tuple[int, bool]]:
    """Each run's epoch, and whether a cancel was asked for."""
    query = sa.select(runs.c.id, runs.c.epoch, runs.c.cancel_requested).where(runs.c.id.in_(run_ids))
    with database.connect() as connection:
        return {row.id: (row.epoch, row.cancel_requested) for row in connection.execute(query)}


@contextmanager
def owning(database: Database, claim: Claim) -> Iterator[LockedRun]:
    try:
        with database.transaction() as connection, locked(connection, claim.id) as run:
            if run.epoch != claim.epoch:
                raise Superseded
            yield run
    except RunNotFound:
        raise Superseded from None


@contextmanager
def writing(database: Database, claim: Claim, number: int) -> Iterator[LockedRun | None]:
    """Make the turn's write with this number. Gives None if it was already made and only its reply was lost."""
    with owning(database, claim) as run:
        made = run.writes >= number
        if not made:
            run.set(writes=number)
        yield None if made else run


def save(database: Database, claim: Claim, number: int, changes: Changes) -> None:
    """Store progress in the middle of a turn."""
    if _write_at_once(database, claim, number, changes, "save") is None:
        with writing(database, claim, number) as run:
            if run:
                apply(run, claim, changes)


def save_soon(database: Database, claim: Claim, number: int, changes: Changes) -> Reply | None:
    """Begin a plain write without waiting. Unless that is answered with a text, `save` still has to make it."""
    move = _move(database, claim, number, changes, "save")
    return Batches.of(database).submit(move) if move and not move.is_large else None


def advance_at_once(database: Database, claim: Claim, number: int, changes: Changes, publish: bool) -> bool | None:
    """End the turn and queue the next. Returns whether to publish it, or None if `writing` has to decide."""
    return _write_at_once(database, claim, number, changes, "advance", publish=publish)


def complete_at_once(database: Database, claim: Claim, number: int, changes: Changes, output: Any) -> bool:
    """Complete an agent whose end concerns no other run and no hook. False means that `writing` has to."""
    if claim.kind != "agent" or claim.parent_id or claim.pinned:
        return False
    changes = replace(changes, events=[*changes.events, ("run.completed", {})])
    return (
        _write_at_once(database, claim, number, changes, "complete", mail=claim.mail, output=_text(output)) is not None
    )


def apply(run: LockedRun, claim: Claim, changes: Changes) -> None:
    with budgets.rolling_up(run):
        given = {name: getattr(changes, name) for name in ("checkpoint", "turns", "usage", "drafting")}
        run.set(seconds=run.seconds + changes.seconds, **{name: new for name, new in given.items() if new is not None})
    records.write(run.connection, run.id, changes.records)
    records.drop(run.connection, run.id, changes.drop)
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
        for request in changes.requests:
            if request["id"] not in known and (opened := requests.open(run, request))["kind"] == "child":
                trees.await_child(run, opened)
    for act in changes.actions:
        act(run)


def _write_at_once(
    database: Database, claim: Claim, number: int, changes: Changes, act: Act, **given: Any
) -> bool | None:
    move = _move(database, claim, number, changes, act, **given)
    reply = Batches.of(database).make(move) if move else None
    return None if reply is None else reply == "true"


def _move(database: Database, claim: Claim, number: int, changes: Changes, act: Act, **given: Any) -> Move | None:
    """None for a write that needs the run's lock."""
    rolls_up = claim.parent_id and (changes.usage is not None or changes.seconds)
    reaches_further = changes.children or changes.requests or changes.closes or changes.actions
    if database.embedded or rolls_up or reaches_further or (changes.drop and act == "save"):
        return None
    given |= {"epoch": claim.epoch, "number": number, "checkpoint": _text(changes.checkpoint)}
    given |= {"usage": _text(changes.usage), "turns": changes.turns, "seconds": changes.seconds}
    return Move(claim.id, act, given | {"drafting": changes.drafting}, changes.records, changes.events, changes.drop)


def _text(value: Any) -> str | None:
    return None if value is None else dumps(value)
