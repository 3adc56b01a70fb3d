"""Creating and reading runs."""

from __future__ import annotations

import uuid
from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa

from turnkeeper.encoding import digest
from turnkeeper.errors import KeyConflict, RunNotFound
from turnkeeper.model import RunInfo, Status
from turnkeeper.starts import NewRun
from turnkeeper.store import events, notifications, records, workers
from turnkeeper.store.columns import now
from turnkeeper.store.database import insert
from turnkeeper.store.tables import runs

_SHOWN = [*(runs.c[field] for field in RunInfo.model_fields), runs.c.queue]
_SELECT = sa.select(*_SHOWN)
_GET = _SELECT.where(runs.c.id == sa.bindparam("run_id"))


def queue_for(kind: str, name: str) -> str:
    """Each name has a queue of its own, so a worker is never handed a run that it cannot take."""
    return f"turnkeeper.{kind}.{name}"


def parse_id(run_id: object) -> str:
    try:
        return str(uuid.UUID(str(run_id)))
    except ValueError:
        raise RunNotFound(
            f"There is no run {run_id!r:.80}: a run's id is a UUID. `turnkeeper ls` lists them."
        ) from None


def create(connection: sa.Connection, new: NewRun) -> RunInfo:
    """Store a run, or return the one that has its id or key. Safe inside an application's transaction."""
    queue, tenant = queue_for(new.kind, new.name), new.tenant or ""
    statement = insert(connection, runs).values(created_at=now(), updated_at=now(), due_at=now())
    row = connection.execute(
        statement.on_conflict_do_nothing().returning(*_SHOWN),
        {
            "id": new.id,
            "kind": new.kind,
            "name": new.name,
            "tenant": tenant,
            "key": new.key,
            "fingerprint": new.fingerprint,
            "queue": queue,
            "lane": digest(f"{queue}\n{tenant}")[:16],
            "status": Status.QUEUED,
            "seq": 1,
        },
    ).first()
    if row is None:
        return _existing(connection, new)
    records.write(connection, new.id, new.records)
    events.append(connection, new.id, 0, [("run.created", {"name": new.name, "kind": new.kind})])
    notifications.notify(connection, notifications.WORK)
    return _info(row)


def get(connection: sa.Connection, run_id: str) -> RunInfo:
    rows = connection.execute(_GET, {"run_id": run_id}).all()
    if not rows:
        raise RunNotFound(f"There is no run {run_id}.")
    return _explained(connection, rows)[0]


def find(connection: sa.Connection, equal_to: dict[str, str | None], before: str | None, limit: int) -> list[RunInfo]:
    """The newest runs whose columns have these values; None stands for any value."""
    query = _SELECT.where(*(runs.c[column] == value for column, value in equal_to.items() if value is not None))
    if before is not None:
        last = sa.select(runs.c.created_at, runs.c.id).where(runs.c.id == before).correlate(None).scalar_subquery()
        query = query.where(sa.tuple_(runs.c.created_at, runs.c.id) < last)
    rows = connection.execute(query.order_by(runs.c.created_at.desc(), runs.c.id.desc()).limit(limit)).all()
    return _explained(connection, rows)


def checkpoint(connection: sa.Connection, run_id: str) -> dict[str, Any]:
    return _one(connection, run_id, runs.c.checkpoint).checkpoint or {}


def progress(connection: sa.Connection, run_id: str) -> tuple[Status, int]:
    """The run's status and the `seq` of its last event, as of one moment."""
    row = _one(connection, run_id, runs.c.status, runs.c.seq)
    return Status(row.status), row.seq


def watch(connection: sa.Connection, run_id: str) -> None:
    connection.execute(sa.update(runs).where(runs.c.id == run_id, ~runs.c.watched).values(watched=True))


def _one(connection: sa.Connection, run_id: str, *columns: sa.ColumnElement[Any]) -> Any:
    row = connection.execute(sa.select(*columns).where(runs.c.id == run_id)).first()
    if row is None:
        raise RunNotFound(f"There is no run {run_id}.")
    return row


def _existing(connection: sa.Connection, new: NewRun) -> RunInfo:
    same = runs.c.id == new.id
    if new.key is not None:
        same |= (runs.c.tenant == (new.tenant or "")) & (runs.c.key == new.key)
    row = connection.execute(_SELECT.add_columns(runs.c.fingerprint).where(same).limit(1)).one()
    if row.fingerprint != new.fingerprint:
        raise KeyConflict(
            f"The key {new.key or new.id!r} belongs to run {row.id}, which was started with other input. "
            "Send the same input to get that run, or use a new key."
        )
    return _info(row)


def _info(row: Any) -> RunInfo:
    return RunInfo.model_validate({**row._mapping, "tenant": row.tenant or None})


def _explained(connection: sa.Connection, rows: Sequence[Any]) -> list[RunInfo]:
    """Say so where a run stands still because no worker can take it."""
    found = [_info(row) for row in rows]
    if any(run.status in (Status.QUEUED, Status.RUNNING) for run in found):
        alive = workers.alive(connection)
        served = workers.slots_by_queue(alive)
        for run, row in zip(found, rows, strict=True):
            if run.status == Status.QUEUED and row.queue not in served:
                run.reason = f'No running worker has the {run.kind} "{run.name}". Start one: turnkeeper worker SOURCE'
            elif run.status == Status.RUNNING and run.worker not in {worker.id for worker in alive}:
                run.reason = (
                    "Its worker has gone silent. The next worker that has it goes on from the last stored call."
                )
    return found
