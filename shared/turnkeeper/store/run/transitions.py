"""Changes of a run's status. Each is made under the run's row lock, and written together with its event."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from datetime import datetime
from typing import Any

import sqlalchemy as sa

from turnkeeper import kinds, queues
from turnkeeper.errors import RunNotFound
from turnkeeper.model import FOR_A_PERSON, Status
from turnkeeper.store.db import notifications
from turnkeeper.store.db.columns import current_vault, now
from turnkeeper.store.db.tables import runs
from turnkeeper.store.fleet import hooks
from turnkeeper.store.run import events, records
from turnkeeper.store.waits import holds, inbox

HOLDS = ("retry", "delay", "stopping", "thread")
"""Requests that the engine makes itself. Nothing but their time, or a control, ends the wait for them."""
BEHIND = "It waits for the answer to an earlier message of its thread."

_SIGNED = tuple(
    f"run.{each}"
    for each in ("paused", "pause_requested", "resumed", "retried", "reopened", "cancel_requested", "cancelled")
)
"""With `budget.changed`, the events that say who has caused them, if a person has."""
_LARGE = ("checkpoint", "output")
_THIS = runs.c.id == sa.bindparam("run_id")
_ABOVE = [sa.select(it).where(_THIS).correlate(None).scalar_subquery() for it in (runs.c.root_id, runs.c.first_id)]
# The root, or a thread's first run, is locked first. Whoever holds it may lock the rest of its runs in any order.
_LOCK = (
    sa.select(*(column for column in runs.c if column.name not in _LARGE), now().label("now"))
    .where(runs.c.id.in_([sa.bindparam("run_id"), *_ABOVE]))
    .order_by(runs.c.depth, runs.c.position)
    .with_for_update(key_share=True)
)
_UPDATE = {"sqlite": sa.update(runs).where(_THIS).returning(sa.null())}
_UPDATE["postgresql"] = sa.update(runs).where(_THIS).returning(sa.literal_column("xmin::text"))


class NeedsLock(Exception):
    """A change that was tried on a copy of the row has to read the database, or to reach another row."""


class LockedRun:
    """A run's row. Columns read as attributes, with the changes so far; `locked` writes those at its end."""

    def __init__(self, connection: sa.Connection | None, row: Mapping[Any, Any], tree: dict[str, LockedRun]) -> None:
        self.by: str | None = None
        """Who is steering the tree."""
        self.version: str | None = None
        """PostgreSQL's version of the row, once it is written."""
        self.is_dispatched_here = False
        """The caller sees to the next ticket, so the other dispatchers need not be woken."""
        self._connection = connection
        self._row = row
        self._tree = tree
        self._changes: dict[str, Any] = {}
        self._events: list[events.NewEvent] = []
        self._occasions: set[str] = set()
        self._has_freed = False

    def __getattr__(self, column: str) -> Any:
        return self._changes[column] if column in self._changes else self._row[column]

    @property
    def connection(self) -> sa.Connection:
        if self._connection is None:
            raise NeedsLock
        return self._connection

    @property
    def columns(self) -> dict[str, Any]:
        return {**self._row, **self._changes}

    @property
    def status(self) -> Status:
        return Status(self.__getattr__("status"))

    def relative(self, run_id: str) -> LockedRun:
        """Another run of the same tree or thread."""
        found = self._tree.get(run_id) or _lock(self.connection, run_id, self._tree)
        found.by = found.by or self.by
        return found

    def ancestors(self) -> Iterator[LockedRun]:
        run = self
        while run.parent_id:
            yield (run := run.relative(run.parent_id))

    def set(self, **columns: Any) -> None:
        self._changes.update(columns)

    def emit(self, type: str, /, **data: Any) -> None:
        is_signed = self.by and type in (*_SIGNED, "budget.changed")
        self._events.append((type, data | {"by": self.by} if is_signed else data))

    def store(self, bodies: Mapping[str, str], drop: Collection[str]) -> None:
        records.write(self.connection, self, bodies, drop)

    def call_hook(self, occasion: str) -> None:
        if not kinds.of(self).has_process:
            self._occasions.add(occasion)

    def wake_dispatchers(self) -> None:
        self._has_freed = True

    def post(self, kind: str, /, *, key: str | None = None, **data: Any) -> None:
        """Add to the inbox. A turn in flight sees `mail` move before it parks."""
        self.set(mail=self.mail + 1)
        inbox.add(self.connection, self.id, inbox.Mail(self.mail, kind, data), key)

    def mail_since(self, number: int) -> list[inbox.Mail]:
        return inbox.read(self.connection, self.id, number, self.mail) if self.mail > number else []

    @property
    def brief_error(self) -> dict[str, str] | None:
        """The error without its traceback, for an event or a parent."""
        return {"type": self.error["type"], "message": self.error["message"]} if self.error else None

    def requests(self, *kinds: str) -> list[dict[str, Any]]:
        return [request for request in self.waiting_for if request["kind"] in kinds]

    def close(self, *requests: dict[str, Any]) -> None:
        closed = {request["id"] for request in requests}
        self.set(waiting_for=[request for request in self.waiting_for if request["id"] not in closed])

    def wake(self, at: datetime | None = None) -> None:
        """Give a run that waits, or that was paused in a wait, its next turn: now, or at this time at the latest."""
        if self.status not in (Status.WAITING, Status.PAUSED) or self.requests(*HOLDS):
            return
        if self.status == Status.WAITING and at is None:
            self.enqueue()
        else:
            self.set(due_at=min(when for when in (at or self.now, self.due_at) if when))

    def enqueue(self) -> None:
        """Make the run due now, unless a pause was asked for, or its thread has another run under way."""
        if self.requests("thread"):
            self.close(*self.requests("delay"))
            self.park(BEHIND)
            return
        self.close(*self.requests(*HOLDS, "budget"))
        self._move(Status.QUEUED, due_at=self.now)
        self._honour_pause()

    def park(self, reason: str | None) -> None:
        """Wait for the open requests, until the first of them times out."""
        times = [datetime.fromisoformat(request["until"]) for request in self.waiting_for if request.get("until")]
        self._move(Status.WAITING, reason=reason, due_at=min(times, default=None))
        self._honour_pause()

    def block(self, reason: str) -> None:
        self._move(Status.BLOCKED, reason=reason, pause_requested=False)
        self.emit("run.blocked", reason=reason)
        self.call_hook("blocked")
        self._stand_back()

    def pause(self) -> None:
        """`due_at` stays, so that `resume` can go back to the same wait."""
        self.set(status=Status.PAUSED, published_at=None, pause_requested=False)
        self.emit("run.paused")
        self._stand_back()

    def end(self, status: Status, **columns: Any) -> None:
        """Use `trees.end`, which also sees to the run's parent and children."""
        self._move(status, ended_at=self.now, waiting_for=[], deadline_at=None, **columns)
        if self.is_tallied:  # It has ended before.
            self.set(is_tallied=False)
        self.set(cancel_requested=False, pause_requested=False)
        self.emit(f"run.{status}", **({"error": self.brief_error} if columns.get("error") else {}))
        self.call_hook("ended")
        holds.release(self)

    def fence(self) -> None:
        """Refuse every later write of the turn in flight, and every ticket that was sent."""
        self.set(epoch=self.epoch + 1)

    def void_draft(self) -> None:
        """The text that was being streamed will never be stored."""
        if self.drafting:
            self.mark_drafts("text.void")
            self.set(drafting=False)

    def mark_drafts(self, type: str) -> None:
        for draft in events.open_drafts(self.connection, self.id, self._events) if self.drafting else ():
            self.emit(type, **draft)

    def _move(self, status: Status, **columns: Any) -> None:
        self.set(status=status, reason=None, due_at=None, published_at=None, ended_at=None)
        self.set(**columns)

    def _stand_back(self) -> None:
        """A job that stands still keeps nobody from merging or working. It asks again when it goes on."""
        if kinds.of(self).supervises:
            holds.release(self, holds.WHILE_WORKING)
            if asked := self.requests("capacity"):
                self.close(*asked)
                self.wake()

    def _tell_supervisors(self) -> None:
        if not self.parent_id or _standing(self._row) == _standing(self.columns):
            return
        for each in self.ancestors():
            if kinds.of(each).supervises and not (each.status.ended or each.cancel_requested):
                each.post("nudge")
                each.enqueue() if each.status == Status.BLOCKED else each.wake()

    def _honour_pause(self) -> None:
        if self.pause_requested:
            self.pause()

    def _stamp(self) -> None:
        self.set(seq=self.seq + len(self._events), updated_at=self.now)
        if self.filed:  # If it is still ready, a dispatcher files it again.
            self.set(filed=False)

    def _channels(self) -> list[str]:
        """Those to notify of the changes."""
        has_stopped = "status" in self._changes and self.status not in (Status.QUEUED, Status.RUNNING)
        is_due = self._changes.get("due_at") and self.published_at is None and not self.is_dispatched_here
        wanted = {notifications.RUNS: self.watched or has_stopped, notifications.WORK: self._has_freed or is_due}
        return [channel for channel, is_wanted in wanted.items() if is_wanted]

    def _write(self) -> list[str]:
        """Returns the channels to notify."""
        if not (self._changes or self._events):
            return [notifications.WORK] * self._has_freed
        events.append(self.connection, self.id, self.seq, self._events)
        self._stamp()
        update = _UPDATE[self.connection.dialect.name]
        changes = current_vault.get().packed(runs, self._changes, id=self.id)
        self.version = self.connection.scalar(update, changes | {"run_id": self.id})
        for each in self._occasions:
            if hooks.call(self.connection, self.id, self.seq, queues.anywhere(self.queue), each, self.status):
                self.wake_dispatchers()
        return self._channels()


def _standing(row: Mapping[Any, Any]) -> str | None:
    """Why a run does not advance by itself, as far as a supervising run cares."""
    status = Status(row["status"])
    if status in (Status.BLOCKED, Status.PAUSED) or (status.ended and kinds.BY_NAME[row["kind"]].supervises):
        return status
    # An `until` stays open while its command is tried, and the plan need not hear of each try.
    waits = [each["kind"] for each in row["waiting_for"] if status == Status.WAITING or each["kind"] == "until"]
    return next((kind for kind in waits if kind in (*FOR_A_PERSON, "integration", "capacity", "until")), None)


def _lock(connection: sa.Connection, run_id: str, tree: dict[str, LockedRun]) -> LockedRun:
    for row in connection.execute(_LOCK, {"run_id": run_id}).mappings():
        tree.setdefault(row["id"], LockedRun(connection, row, tree))
    if run_id not in tree:
        raise RunNotFound(f"There is no run {run_id}.")
    return tree[run_id]


@contextmanager
def locked(connection: sa.Connection, run_id: str, by: str | None = None) -> Iterator[LockedRun]:
    tree: dict[str, LockedRun] = {}
    first = _lock(connection, run_id, tree)
    first.by = by
    yield first
    for run in list(tree.values()):
        run._tell_supervisors()
    notices = {(channel, run.id * (channel == notifications.RUNS)) for run in tree.values() for channel in run._write()}
    for channel, payload in notices:
        notifications.notify(connection, channel, payload)
