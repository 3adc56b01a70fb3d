"""Bounded reads of one run, for a page that must stay quick however long or wide the run has grown."""

from __future__ import annotations

import json
from typing import Any, NamedTuple

import sqlalchemy as sa

from turnkeeper.model import Event
from turnkeeper.store.db import tables
from turnkeeper.store.run import records, runs

_runs, _events, _logs = tables.runs.c, tables.events.c, tables.logs.c
_DELTA = "text.delta"
_MOST_DELTAS = 2000


class Relative(NamedTuple):
    id: str
    parent_id: str | None
    name: str
    kind: str
    status: str
    children: int
    cancel_requested: bool
    waiting_for: list[dict[str, Any]]


_RELATIVE = sa.select(*(_runs[name] for name in Relative._fields))


def relatives(connection: sa.Connection, *conditions: Any) -> list[Relative]:
    return [
        Relative(*row) for row in connection.execute(_RELATIVE.where(*conditions).order_by(_runs.created_at, _runs.id))
    ]


def has_live_descendants(connection: sa.Connection, run_id: str) -> bool:
    live = sa.select(_runs.id).where(_runs.id.in_(sa.select(runs.below(run_id).c.id)), tables.LIVE)
    return connection.scalar(live.limit(1)) is not None


def ancestors(connection: sa.Connection, parent_id: str | None) -> list[Relative]:
    """From the root down to this parent."""
    found: list[Relative] = []
    while parent_id and (row := connection.execute(_RELATIVE.where(_runs.id == parent_id)).first()):
        found.insert(0, Relative(*row))
        parent_id = row.parent_id
    return found


def descendants(connection: sa.Connection, run_id: str, limit: int) -> list[Relative]:
    """A level at a time, so that the limit cuts off the deepest."""
    found: list[Relative] = []
    parents = [run_id]
    while parents and len(found) < limit:
        query = _RELATIVE.where(_runs.parent_id.in_(parents)).order_by(_runs.created_at, _runs.id)
        level = [Relative(*row) for row in connection.execute(query.limit(limit - len(found)))]
        found += level
        parents = [each.id for each in level if each.children]
    return found


def latest_events(connection: sa.Connection, run_id: str, before: int | None, limit: int) -> list[Event]:
    """In their order, without streamed text."""
    query = sa.select(tables.events).where(_events.run_id == run_id, _events.type != _DELTA)
    query = query.where(_events.seq < before) if before else query
    rows = connection.execute(query.order_by(_events.seq.desc()).limit(limit)).mappings().all()
    return [Event(**row) for row in reversed(rows)]


def text_since(connection: sa.Connection, run_id: str, seq: int) -> str:
    """The end of what the model has streamed after this event."""
    query = sa.select(_events.data).where(_events.run_id == run_id, _events.type == _DELTA, _events.seq > seq)
    deltas = connection.scalars(query.order_by(_events.seq.desc()).limit(_MOST_DELTAS)).all()
    return "".join(data["text"] for data in reversed(deltas))


def given(connection: sa.Connection, run_id: str) -> dict[str, Any]:
    """What the run was started with."""
    found: dict[str, Any] = json.loads(records.read(connection, run_id, ["input"]).get("input", "{}"))
    return found


def tenant(connection: sa.Connection, run_id: str) -> str | None:
    return connection.scalar(sa.select(_runs.tenant).where(_runs.id == run_id)) or None


def commands(connection: sa.Connection, run_id: str, limit: int) -> list[Relative]:
    """The latest commands at or below a run, in their order."""
    below = sa.union_all(sa.select(runs.below(run_id).c.id), sa.select(_runs.id).where(_runs.id == run_id))
    query = _RELATIVE.where(_runs.id.in_(below), tables.of_kind(lambda kind: kind.has_process))
    rows = connection.execute(query.order_by(_runs.created_at.desc(), _runs.id.desc()).limit(limit)).all()
    return [Relative(*row) for row in reversed(rows)]


def log_tail(connection: sa.Connection, run_id: str, length: int) -> tuple[str, bool]:
    """The end of a command's log, and whether there is more before it."""
    end = sa.select(sa.func.max(_logs.stop)).where(_logs.run_id == run_id).correlate(None).scalar_subquery()
    query = sa.select(_logs.start, _logs.text).where(_logs.run_id == run_id, _logs.stop > end - length)
    rows = connection.execute(query.order_by(_logs.start)).all()
    text = "".join(row.text for row in rows)
    return text[-length:], len(text) > length or bool(rows and rows[0].start)
