"""Lists threads, and reads the transcript of a run or a thread."""

from __future__ import annotations

import json
from typing import Any

import sqlalchemy as sa

from turnkeeper import transcript
from turnkeeper.earlier import RECORD, Earlier
from turnkeeper.errors import InvalidInput, RunNotFound
from turnkeeper.model import ThreadInfo
from turnkeeper.store.db.columns import now
from turnkeeper.store.db.tables import LIVE_IN_A_THREAD, OF_A_THREAD, runs, threads
from turnkeeper.store.run import records
from turnkeeper.store.thread import endings
from turnkeeper.store.waits import pending
from turnkeeper.transcript import Message

_first = runs.alias("first")
_LAST = sa.and_(runs.c.position.is_not(None), runs.c.first_id == threads.c.run_id, runs.c.position == threads.c.runs)
_THREADS = (
    sa.select(
        *(threads.c[name] for name in ("name", "tenant", "runs", "updated_at")),
        runs.c.id.label("last_run_id"),
        runs.c.status,
        _first.c.created_at,
    )
    .join_from(threads, _first, _first.c.id == threads.c.run_id)
    .join(runs, _LAST)
)
_RUN = sa.select(*(runs.c[name] for name in ("id", "first_id", "position", "mail", "checkpoint")))


def find(connection: sa.Connection, tenant: str | None, before: str | None, limit: int) -> list[ThreadInfo]:
    """Those with the newest message first. `before` is a `last_run_id`, and stays good when its thread goes on."""
    query = _THREADS if tenant is None else _THREADS.where(threads.c.tenant == tenant)
    if before is not None:
        if connection.scalar(sa.select(runs.c.id).where(OF_A_THREAD, runs.c.id == before)) is None:
            raise InvalidInput(f"Run {before} is in no thread. Pass the last_run_id of a page's last thread.")
        last = sa.select(runs.c.created_at, runs.c.id).where(runs.c.id == before).correlate(None).scalar_subquery()
        query = query.where(sa.tuple_(threads.c.updated_at, runs.c.id) < last)
    return [*map(_info, connection.execute(query.order_by(threads.c.updated_at.desc(), runs.c.id.desc()).limit(limit)))]


def get(connection: sa.Connection, tenant: str, name: str) -> ThreadInfo | None:
    row = connection.execute(_THREADS.where(threads.c.tenant == tenant, threads.c.name == name)).first()
    return _info(row) if row else None


def in_flight(connection: sa.Connection, tenant: str, name: str, *, or_ended_within: float) -> str | None:
    """The first run that has not ended and is not being stopped, or else the last if it has only just ended."""
    named = (threads.c.tenant == tenant, threads.c.name == name)
    live = sa.select(runs.c.id).join(threads, threads.c.run_id == runs.c.first_id).where(*named, LIVE_IN_A_THREAD)
    last = sa.select(runs.c.id).join(threads, _LAST).where(*named, runs.c.ended_at >= now(-or_ended_within))
    first = live.where(~runs.c.cancel_requested).order_by(runs.c.position).limit(1)
    found: str | None = connection.scalar(first) or connection.scalar(last)
    return found


def thread_messages(connection: sa.Connection, tenant: str, name: str) -> list[Message]:
    thread = get(connection, tenant, name)
    return messages(connection, thread.last_run_id) if thread else []


def messages(connection: sa.Connection, run_id: str) -> list[Message]:
    """The transcript in its JSON form, with the messages that have not been read yet."""
    later: list[Message] = []
    while True:
        if (run := connection.execute(_RUN.where(runs.c.id == run_id)).first()) is None:
            raise RunNotFound(f"There is no run {run_id}.")
        read, checkpoint = records.reader(connection, run), run.checkpoint or {}
        unread = [mail.data["text"] for mail in pending.unread(connection, run.id, run.mail, checkpoint)]
        later[:0] = [transcript.said(content, is_pending=True) for content in unread]
        if "history" in checkpoint:
            return transcript.read_all(checkpoint, read) + later
        stored = read(["input", RECORD, "history"])
        if not (run.position or RECORD in stored):
            return later
        if "prompt" in (given := json.loads(stored["input"])) and not checkpoint:
            later.insert(0, transcript.said(given["prompt"], is_pending=True))
        if RECORD in stored or run.position == 1:
            earlier = Earlier.loads(stored.get(RECORD, "{}"))
            history: list[Message] = json.loads(stored.get("history", "[]"))
            return earlier.history(read) + history + earlier.unanswered(is_pending=True) + later
        run_id = endings.id_at(connection, run.first_id, run.position - 1)


def _info(row: Any) -> ThreadInfo:
    return ThreadInfo.model_validate({**row._mapping, "tenant": row.tenant or None})
