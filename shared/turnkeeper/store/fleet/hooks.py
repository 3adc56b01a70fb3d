"""Hooks, and the calls of them that are owed. A call is stored with its cause, and stays until it has succeeded."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import NamedTuple

import sqlalchemy as sa

from turnkeeper.store.db.columns import Id, now
from turnkeeper.store.db.dialects import insert
from turnkeeper.store.db.tables import hook_calls, hooks

OCCASIONS = ("ended", "waiting", "blocked")
_FIRST_RESEND_SECONDS = 30
_LONGEST_RESEND_SECONDS = 3600

_CALL = (
    sa.insert(hook_calls)
    .from_select(
        ["run_id", "seq", "status", "occasion", "queue", "task", "due_at"],
        sa.select(
            sa.bindparam("run", type_=Id),
            sa.bindparam("last_seq", type_=sa.Integer),
            sa.bindparam("run_status", type_=sa.Text),
            *(hooks.c.occasion, hooks.c.queue, hooks.c.task, now()),
        ).where(hooks.c.queue == sa.bindparam("run_queue"), hooks.c.occasion == sa.bindparam("hook")),
    )
    .returning(hook_calls.c.seq)
)


class HookCall(NamedTuple):
    run_id: str
    seq: int
    occasion: str
    status: str
    task: str
    attempts: int


def register(connection: sa.Connection, tasks_by_queue: Mapping[str, Mapping[str, str]]) -> None:
    """The worker that started last has the last word on its agents' hooks."""
    for queue, tasks in sorted(tasks_by_queue.items()):
        connection.execute(sa.delete(hooks).where(hooks.c.queue == queue, hooks.c.occasion.not_in(list(tasks))))
        for occasion, task in sorted(tasks.items()):
            statement = insert(connection, hooks).values(queue=queue, occasion=occasion, task=task)
            connection.execute(
                statement.on_conflict_do_update(index_elements=["queue", "occasion"], set_={"task": task})
            )


def call(connection: sa.Connection, run_id: str, seq: int, queue: str, occasion: str, status: str) -> bool:
    shown = occasion if occasion == "waiting" else status  # A request is opened just before its run parks.
    values = {"run": run_id, "last_seq": seq, "run_status": shown, "run_queue": queue, "hook": occasion}
    return connection.execute(_CALL, values).first() is not None


def take_due(connection: sa.Connection, queues: Collection[str]) -> list[HookCall]:
    """The calls to send now. Each is due again later, in case it is lost or fails."""
    query = sa.select(*(hook_calls.c[field] for field in HookCall._fields))
    due = query.where(hook_calls.c.due_at <= now(), hook_calls.c.queue.in_(queues)).order_by(hook_calls.c.due_at)
    calls = [HookCall(*row) for row in connection.execute(due.limit(100).with_for_update(skip_locked=True))]
    for each in calls:
        wait = min(_FIRST_RESEND_SECONDS * 2 ** min(each.attempts, 10), _LONGEST_RESEND_SECONDS)
        statement = sa.update(hook_calls).where(_is(each.run_id, each.seq, each.occasion))
        connection.execute(statement.values(attempts=each.attempts + 1, due_at=now(wait)))
    return calls


def settle(connection: sa.Connection, run_id: str, seq: int, occasion: str) -> None:
    connection.execute(sa.delete(hook_calls).where(_is(run_id, seq, occasion)))


def overdue(connection: sa.Connection) -> list[tuple[str, int]]:
    """Each task whose calls have been sent more than once without success, and their number."""
    query = sa.select(hook_calls.c.task, sa.func.count()).where(hook_calls.c.attempts > 1).group_by(hook_calls.c.task)
    return [(task, count) for task, count in connection.execute(query)]


def _is(run_id: str, seq: int, occasion: str) -> sa.ColumnElement[bool]:
    return (hook_calls.c.run_id == run_id) & (hook_calls.c.seq == seq) & (hook_calls.c.occasion == occasion)
