"""Stores a new run."""

from __future__ import annotations

from collections.abc import Mapping
from datetime import datetime, timedelta
from functools import cache
from typing import Any

import sqlalchemy as sa

from turnkeeper import queues, tracing
from turnkeeper.encoding import dumps
from turnkeeper.errors import KeyConflict
from turnkeeper.model import RunInfo, Status
from turnkeeper.starts import NewRun
from turnkeeper.store.db import notifications, tables
from turnkeeper.store.db.columns import current_vault, now
from turnkeeper.store.db.dialects import insert, is_postgresql
from turnkeeper.store.db.vault import BIG
from turnkeeper.store.run import events, records, runs
from turnkeeper.store.waits import requests

_runs = tables.runs.c
_STAMPS = ("created_at", "updated_at", "due_at")
_EVENT = "run.created"


def create(connection: sa.Connection, new: NewRun, **columns: Any) -> RunInfo:
    """Store a run, or return the one that has its id or key. Safe inside an application's transaction.

    On PostgreSQL it makes one write, and so needs no transaction, unless it `is_big`.
    """
    if "trace" not in columns:
        with tracing.starting(new.name) as span:
            run = create(connection, new, trace=tracing.traceparent(span), **columns)
            if span:
                span.set_attribute(tracing.RUN_ID, run.id)
            return run
    store = _store_at_once if is_postgresql(connection) and not is_big(new, columns) else _store
    row = store(connection, new, _values(new) | _times(connection, new) | columns, {"name": new.name, "kind": new.kind})
    return runs.info(row or existing(connection, new))


def is_big(new: NewRun, columns: Mapping[str, Any] = {}) -> bool:
    return any(len(text) >= BIG for text in (*new.records.values(), dumps(columns.get("checkpoint"))))


def existing(connection: sa.Connection, new: NewRun) -> Any:
    """The row of the run that has its id or key, if there is one."""
    same = _runs.id == new.id
    if new.key is not None:
        same |= (_runs.tenant == (new.tenant or "")) & (_runs.key == new.key)
    row = connection.execute(sa.select(*runs.SHOWN, _runs.fingerprint).where(same).limit(1)).first()
    if row and row.fingerprint != new.fingerprint:
        raise KeyConflict(
            f"The key {new.key or new.id!r} belongs to run {row.id}, which was started with other input. "
            "Send the same input to get that run, or use a new key."
        )
    return row


def _store(connection: sa.Connection, new: NewRun, values: dict[str, Any], event: dict[str, str]) -> Any:
    vault, checkpoint = current_vault.get(), values.pop("checkpoint", None)
    inserting = _inserting(connection.dialect.name, tuple(values))
    if row := connection.execute(inserting, vault.packed(tables.runs, values)).first():
        if checkpoint is not None:  # Its blobs need the run to be there.
            packed = vault.packed(tables.runs, {"checkpoint": checkpoint}, id=new.id)
            connection.execute(sa.update(tables.runs).filter_by(id=new.id).values(packed))
        records.write(connection, row, new.records)
        if new.labels:
            pairs = [{"run_id": new.id, "name": name, "value": value} for name, value in new.labels.items()]
            connection.execute(sa.insert(tables.labels), pairs)
        events.append(connection, new.id, 0, [(_EVENT, event)])
        notifications.notify(connection, notifications.WORK)
    return row


def _store_at_once(connection: sa.Connection, new: NewRun, values: dict[str, Any], event: dict[str, str]) -> Any:
    vault = current_vault.get()
    given = {f"new_{name}": value for name, value in vault.packed(tables.runs, values).items()}
    rows = (records.row(vault, new.id, name, body) for name, body in new.records.items())
    [first] = events.rows(vault, new.id, 0, [(_EVENT, event)])
    bodies = dumps({each["name"]: each["body"] for each in rows})
    more = {"records_json": bodies, "labels_json": dumps(new.labels), "event": first["data"]}
    return connection.execute(_inserting_all(tuple(values)), given | more).first()


@cache
def _inserting(dialect: str, given: tuple[str, ...]) -> Any:
    stamps = {name: now() for name in _STAMPS if name not in given}
    return insert(dialect, tables.runs).values(stamps).on_conflict_do_nothing().returning(*runs.SHOWN)


@cache
def _inserting_all(given: tuple[str, ...]) -> sa.Executable:
    values = {name: sa.bindparam(f"new_{name}", type_=_runs[name].type) for name in given}
    run = _inserting("postgresql", given).values(values).cte("run")

    def named(table: sa.Table, parameter: str) -> sa.CTE:
        pairs = sa.func.json_each_text(sa.cast(sa.bindparam(parameter, type_=sa.Text), sa.JSON))
        each = pairs.table_valued("key", "value")
        return sa.insert(table).from_select(table.c.keys(), sa.select(run.c.id, *each.c).join(each, sa.true())).cte()

    event = sa.select(
        run.c.id, sa.literal(1), sa.literal(_EVENT), now(), sa.bindparam("event", type_=tables.events.c.data.type)
    )
    return sa.select(run, sa.func.pg_notify(notifications.WORK, "")).add_cte(
        named(tables.records, "records_json"),
        named(tables.labels, "labels_json"),
        sa.insert(tables.events).from_select(["run_id", "seq", "type", "at", "data"], event).cte(),
    )


def _values(new: NewRun) -> dict[str, Any]:
    queue, tenant = new.queue or queues.of_agent(new.name), new.tenant or ""
    return {
        "id": new.id,
        "kind": new.kind,
        "name": new.name,
        "tenant": tenant,
        "key": new.key,
        "fingerprint": new.fingerprint,
        "labels": new.labels,
        "priority": new.priority,
        "asked_subjects": new.subjects,
        "budget": new.budget,
        "budgeted": new.budget is not None,
        "queue": queue,
        "lane": runs.lane(queue, tenant, new.priority, new.subjects),
        "pinned": new.pinned,
        "watched": new.watched,
        "status": Status.QUEUED,
        "seq": 1,
    }


def _times(connection: sa.Connection, new: NewRun) -> dict[str, Any]:
    if new.delay is None and new.deadline is None:
        return {}
    clock: datetime = connection.execute(sa.select(now())).scalar_one()
    start, deadline = (
        clock + timedelta(seconds=when) if isinstance(when, int | float) else when for when in (new.delay, new.deadline)
    )
    if start is None or start <= clock:
        return {"deadline_at": deadline}
    wait = [{"id": "delay", "kind": "delay", "run_id": new.id, "until": start.isoformat()}]
    delayed = {"status": Status.WAITING, "due_at": start, "waiting_for": wait, "reason": requests.describe(wait)}
    return {"deadline_at": deadline, **delayed}
