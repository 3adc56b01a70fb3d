"""Changes of a run's status. Each is made under the run's row lock, and written together with its event."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import Any

import sqlalchemy as sa

from turnkeeper.errors import RunNotFound
from turnkeeper.model import Status
from turnkeeper.store import events, inbox, notifications
from turnkeeper.store.columns import now
from turnkeeper.store.tables import runs

_LARGE = ("checkpoint", "output")
_LOCK = (
    sa.select(*(column for column in runs.c if column.name not in _LARGE), now().label("now"))
    .where(runs.c.id == sa.bindparam("run_id"))
    .with_for_update(key_share=True)
)
_UPDATE = sa.update(runs).where(runs.c.id == sa.bindparam("run_id"))


class LockedRun:
    """A run's row. Columns read as attributes, with the changes so far; `locked` writes those at its end."""

    def __init__(self, connection: sa.Connection, row: sa.RowMapping) -> None:
        self.connection = connection
        self._row = row
        self._changes: dict[str, Any] = {}
        self._events: list[events.NewEvent] = []

    def __getattr__(self, column: str) -> Any:
        return self._changes[column] if column in self._changes else self._row[column]

    @property
    def status(self) -> Status:
        return Status(self.__getattr__("status"))

    def set(self, **columns: Any) -> None:
        self._changes.update(columns)

    def emit(self, type: str, /, **data: Any) -> None:
        self._events.append((type, data))

    def post(self, kind: str, /, **data: Any) -> None:
        """Add to the inbox, and wake the run if it waits. A turn in flight sees `mail` move before it parks."""
        self.set(mail=self.mail + 1)
        inbox.add(self.connection, self.id, inbox.Mail(self.mail, kind, data))
        if self.status == Status.WAITING:
            self.enqueue()
        elif self.status == Status.PAUSED:
            self.set(due_at=self.now)

    def enqueue(self) -> None:
        """Make the run due now, unless a pause was asked for."""
        self._move(Status.QUEUED, due_at=self.now)
        self._honour_pause()

    def park(self, requests: list[dict[str, Any]], reason: str, until: datetime | None) -> None:
        self._move(Status.WAITING, waiting_for=requests, reason=reason, due_at=until)
        self._honour_pause()

    def block(self, requests: list[dict[str, Any]], reason: str) -> None:
        self._move(Status.BLOCKED, waiting_for=requests, reason=reason, pause_requested=False)
        self.emit("run.blocked", reason=reason, waiting_for=requests)

    def pause(self) -> None:
        """`due_at` and `waiting_for` stay, so that `resume` can go back to the same wait."""
        self.set(status=Status.PAUSED, published_at=None, pause_requested=False)
        self.emit("run.paused")

    def end(self, status: Status, **columns: Any) -> None:
        self._move(status, ended_at=self.now, cancel_requested=False, pause_requested=False, **columns)
        error = columns.get("error")
        self.emit(f"run.{status}", **({"error": {"type": error["type"], "message": error["message"]}} if error else {}))

    def fence(self) -> None:
        """Refuse every later write of the turn in flight, and every ticket that was sent."""
        self.set(epoch=self.epoch + 1)

    def _move(self, status: Status, **columns: Any) -> None:
        self.set(status=status, waiting_for=[], reason=None, due_at=None, published_at=None, ended_at=None)
        self.set(**columns)

    def _honour_pause(self) -> None:
        if self.pause_requested:
            self.pause()

    def _write(self) -> None:
        if not (self._changes or self._events):
            return
        values = self._changes | {"run_id": self.id, "seq": self.seq + len(self._events), "updated_at": self.now}
        self.connection.execute(_UPDATE, values)
        events.append(self.connection, self.id, self.seq, self._events)
        if self.watched or self.status not in (Status.QUEUED, Status.RUNNING):
            notifications.notify(self.connection, notifications.RUNS, self.id)
        if self._changes.get("due_at") and self.published_at is None:
            notifications.notify(self.connection, notifications.WORK)


@contextmanager
def locked(connection: sa.Connection, run_id: str) -> Iterator[LockedRun]:
    row = connection.execute(_LOCK, {"run_id": run_id}).mappings().first()
    if row is None:
        raise RunNotFound(f"There is no run {run_id}.")
    run = LockedRun(connection, row)
    yield run
    run._write()
