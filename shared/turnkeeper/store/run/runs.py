"""Reading runs."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import sqlalchemy as sa

from turnkeeper import queues
from turnkeeper.encoding import digest, dumps
from turnkeeper.errors import RunNotFound, UnreadableValue
from turnkeeper.model import Request, RunInfo, Status, Usage
from turnkeeper.redaction import excerpt
from turnkeeper.store.db.columns import Json
from turnkeeper.store.db.tables import runs
from turnkeeper.store.db.vault import private_columns
from turnkeeper.store.fleet import limits, workers
from turnkeeper.store.run.transitions import HOLDS, LockedRun
from turnkeeper.store.waits import pending, requests

_FOR_THE_STORE = ("queue", "asked_subjects", "seconds", "below", "reserved", "first_id", "position", "cancel_requested")
SHOWN = [runs.c[name] for name in (*RunInfo.model_fields, *_FOR_THE_STORE)]
_PRIVATE = private_columns(runs)
_SELECT = sa.select(*SHOWN)
_GET = _SELECT.where(runs.c.id == sa.bindparam("run_id"))


def lane(queue: str, tenant: str, priority: int, subjects: list[str]) -> str:
    return digest(dumps([queue, tenant, priority, subjects]))[:16]


def route(run: LockedRun, queue: str, *, pinned: bool) -> None:
    run.set(queue=queue, lane=lane(queue, run.tenant, run.priority, run.asked_subjects), pinned=pinned)


def get(connection: sa.Connection, run_id: str, *, explained: bool = True) -> RunInfo:
    rows = connection.execute(_GET, {"run_id": run_id}).all()
    if not rows:
        raise RunNotFound(f"There is no run {run_id}.")
    return _explained(connection, rows)[0] if explained else info(rows[0])


def get_all(connection: sa.Connection, run_ids: Collection[str]) -> dict[str, RunInfo]:
    rows = connection.execute(_SELECT.where(runs.c.id.in_(run_ids))).all() if run_ids else []
    return {run.id: run for run in _explained(connection, rows)}


def exists(connection: sa.Connection, run_id: str | None, **equal_to: Any) -> bool:
    equal_to |= {"id": run_id} if run_id else {}
    return connection.scalar(sa.select(runs.c.id).filter_by(**equal_to).limit(1)) is not None


def find(connection: sa.Connection, alternatives: list[list[Any]], before: str | None, limit: int) -> list[RunInfo]:
    """The newest runs that meet all the conditions of any alternative."""
    older = []
    if before is not None:
        _one(connection, before, runs.c.id)
        last = sa.select(runs.c.created_at, runs.c.id).where(runs.c.id == before).correlate(None).scalar_subquery()
        older = [sa.tuple_(runs.c.created_at, runs.c.id) < last]
    newest = (runs.c.created_at.desc(), runs.c.id.desc())
    keys = sa.select(runs.c.created_at, runs.c.id)
    pages = [keys.where(*each, *older).order_by(*newest).limit(limit).subquery().select() for each in alternatives]
    rows = sorted(connection.execute(sa.union_all(*pages)), key=lambda row: (row.created_at, row.id), reverse=True)
    return for_a_list(connection, [row.id for row in rows[:limit]])


def for_a_list(connection: sa.Connection, run_ids: Sequence[str]) -> list[RunInfo]:
    """One that cannot be read has no contents, and that as its reason."""
    try:
        found = get_all(connection, run_ids)
        return [found[run_id] for run_id in run_ids if run_id in found]
    except UnreadableValue as error:
        if len(run_ids) > 1:
            return [run for run_id in run_ids for run in for_a_list(connection, [run_id])]
        stand_ins = {"reason": sa.literal(str(error)), "waiting_for": sa.literal([], Json)}
        shown = (stand_ins.get(it.name, sa.null()).label(it.name) if it.name in _PRIVATE else it for it in SHOWN)
        return [info(row) for row in connection.execute(sa.select(*shown).where(runs.c.id == run_ids[0]))]


def ids(connection: sa.Connection, conditions: list[Any]) -> list[str]:
    return list(connection.scalars(sa.select(runs.c.id).where(*conditions).order_by(runs.c.created_at, runs.c.id)))


def below(run_id: str) -> sa.CTE:
    tree = sa.select(runs.c.id).where(runs.c.parent_id == run_id).cte(recursive=True)
    return tree.union_all(sa.select(runs.c.id).where(runs.c.parent_id == tree.c.id))


def descendants(
    connection: sa.Connection, run_id: str, *columns: sa.ColumnElement[Any], live: bool = False
) -> Sequence[Any]:
    """Parents come before their children."""
    tree = below(run_id)
    query = sa.select(runs.c.id, runs.c.parent_id, runs.c.status, runs.c.kind, runs.c.name, *columns).join(
        tree, tree.c.id == runs.c.id
    )
    query = query.where(runs.c.ended_at.is_(None)) if live else query
    return connection.execute(query.order_by(runs.c.depth, runs.c.created_at, runs.c.id)).all()


def own_totals(run: Any) -> dict[str, float]:
    """What the run itself has used, counting a turn from when its budgets allowed it."""
    amounts = {name: amount for name, amount in run.usage.items() if name not in ("models", "agent")}
    return {**amounts, "turns": max(run.turns, run.reserved), "seconds": run.seconds + run.usage.get("seconds", 0)}


def add_totals(*totals: Mapping[str, float]) -> dict[str, float]:
    return {name: sum(each.get(name, 0) for each in totals) for name in {name for each in totals for name in each}}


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


def info(row: Any) -> RunInfo:
    usage = Usage.of(add_totals(own_totals(row), row.below))
    waiting_for = [Request.of({"run_id": row.id} | request) for request in row.waiting_for]
    run = RunInfo.model_validate(
        {**row._mapping, "tenant": row.tenant or None, "usage": usage, "waiting_for": waiting_for}
    )
    run._is_stopping = row.cancel_requested
    if run.status == Status.PAUSED:  # Its requests can be answered meanwhile.
        is_plain = not any(each["kind"] in HOLDS for each in row.waiting_for)
        run.reason = (requests.describe(row.waiting_for) if row.waiting_for else None) if is_plain else run.reason
    return run


def _explained(connection: sa.Connection, rows: Sequence[Any]) -> list[RunInfo]:
    """Add what a run's row does not say of why it stands still."""
    found = [info(row) for row in rows]
    for run in found:
        if run.children:
            _add_descendants_requests(connection, run)
        _add_pending_messages(connection, run)
    if any(run.status in (Status.QUEUED, Status.RUNNING) for run in found):
        alive = workers.alive(connection)
        defaults = {queue: each.subjects.get(queue, []) for each in alive if not each.draining for queue in each.queues}
        subjects = {
            row.id: limits.subjects_of(row.queue, row.tenant, row.asked_subjects, defaults[row.queue])
            for row in rows
            if row.status == Status.QUEUED and row.queue in defaults
        }
        in_force = limits.in_force(connection, set().union(*subjects.values())) if subjects else {}
        for run, row in zip(found, rows, strict=True):
            if run.status == Status.RUNNING and run.worker not in {worker.id for worker in alive}:
                run.reason = (
                    "Its worker has gone silent. The next worker that has it goes on from the last stored call."
                )
            elif run.status == Status.QUEUED and row.queue not in defaults:
                run.reason = queues.why_unserved(row.queue)
            elif applying := limits.applying(in_force, subjects.get(run.id, ())):
                run.reason = f"It is under these limits: {', '.join(map(str, applying.values()))}"
    return found


def _add_pending_messages(connection: sa.Connection, run: RunInfo) -> None:
    asked = [request for request in run.waiting_for if request.needs_a_person]
    around = {run_id: [*pending.around(connection, run_id)] for run_id in {request.run_id for request in asked}}
    for request in asked:
        request.pending_messages = around[request.run_id]
    if run.reason and (unread := next(filter(None, around.values()), None)):
        others = f" (and {len(unread) - 1} more)" * (len(unread) > 1)
        run.reason += f"\nA message has not been read yet: {excerpt(unread[-1].text)!r}{others}"


def _add_descendants_requests(connection: sa.Connection, run: RunInfo) -> None:
    rows = descendants(connection, run.id, runs.c.waiting_for, live=True)
    below = [request for row in rows for request in row.waiting_for]
    if for_a_person := [request for request in below if Request.of(request).needs_a_person]:
        run.waiting_for += [Request.of(request) for request in for_a_person]
        run.waiting_for.sort(key=lambda request: not request.needs_a_person)
        run.reason = requests.describe(for_a_person) if run.status == Status.WAITING else run.reason
