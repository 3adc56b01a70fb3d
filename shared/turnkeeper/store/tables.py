"""The schema. Tables are prefixed and have metadata of their own, so they can share an application's database."""

from datetime import datetime
from typing import Any, ClassVar

import sqlalchemy as sa
from sqlalchemy.orm import registry
from sqlmodel import Field, SQLModel

from turnkeeper.store.columns import Id, Json, Moment, Name

# Written as literals: a planner matches a partial index only against constants.
READY = sa.text("status = 'queued' AND published_at IS NULL")
IN_FLIGHT = sa.text("published_at IS NOT NULL")
TIMED = sa.text("status = 'waiting' AND due_at IS NOT NULL")


class Table(SQLModel, registry=registry()):
    __table__: ClassVar[sa.Table]


def _column(type: Any, *, null: bool = False, default: str | None = None, key: bool = False) -> Any:
    return Field(sa_column=sa.Column(type, nullable=null, server_default=default, primary_key=key))


def _counter() -> Any:
    return _column(sa.Integer, default="0")


def _run_id() -> Any:
    return Field(sa_column=sa.Column(Id, sa.ForeignKey("turnkeeper_runs.id", ondelete="CASCADE"), primary_key=True))


class RunRow(Table, table=True):
    __tablename__ = "turnkeeper_runs"
    __table_args__ = (
        sa.CheckConstraint(
            "(status IN ('completed', 'failed', 'cancelled')) = (ended_at IS NOT NULL)", name="turnkeeper_runs_ended"
        ),
        sa.CheckConstraint(
            "status = 'queued' OR (status = 'running') = (published_at IS NOT NULL)", name="turnkeeper_runs_published"
        ),
        sa.Index(
            "turnkeeper_runs_key",
            "tenant",
            "key",
            unique=True,
            postgresql_where=sa.text("key IS NOT NULL"),
            sqlite_where=sa.text("key IS NOT NULL"),
        ),
        sa.Index("turnkeeper_runs_created", "created_at", "id"),
        sa.Index("turnkeeper_runs_ready", "lane", "due_at", postgresql_where=READY, sqlite_where=READY),
        sa.Index("turnkeeper_runs_in_flight", "published_at", postgresql_where=IN_FLIGHT, sqlite_where=IN_FLIGHT),
        sa.Index("turnkeeper_runs_timed", "due_at", postgresql_where=TIMED, sqlite_where=TIMED),
    )

    id: str = _column(Id, key=True)
    kind: str = _column(sa.Text)
    name: str = _column(sa.Text)
    tenant: str = _column(sa.Text)
    """Empty when there is none, since a unique index treats every NULL as distinct."""
    key: str | None = _column(sa.Text, null=True)
    fingerprint: str = _column(sa.Text)
    parent_id: str | None = _column(Id, null=True)
    queue: str = _column(sa.Text)
    lane: str = _column(Name)
    """Runs of one lane are alike to the dispatcher, which takes turns between lanes."""

    status: str = _column(sa.Text)
    reason: str | None = _column(Json, null=True)
    waiting_for: list[dict[str, Any]] = _column(Json, default="[]")
    due_at: datetime | None = _column(Moment, null=True)
    published_at: datetime | None = _column(Moment, null=True)
    """When the run's ticket was sent or claimed. Set only while the run is in flight."""
    cancel_requested: bool = _column(sa.Boolean, default="0")
    pause_requested: bool = _column(sa.Boolean, default="0")
    watched: bool = _column(sa.Boolean, default="0")
    """Someone has followed the events, so each write sends a notification."""

    epoch: int = _counter()
    worker: str | None = _column(sa.Text, null=True)
    writes: int = _counter()
    """Counts the turns' writes, so that one whose reply was lost can be sent again."""
    step: int = _counter()
    retries: int = _counter()
    deaths: int = _counter()
    """Workers that died during this step."""
    crashes: int = _counter()
    """Deaths of a subprocess in which this step ran alone."""
    seq: int = _counter()
    mail: int = _counter()

    checkpoint: dict[str, Any] | None = _column(Json, null=True)
    turns: int = _counter()
    usage: dict[str, Any] = _column(Json, default="{}")
    output: Any = _column(Json, null=True)
    error: dict[str, Any] | None = _column(Json, null=True)

    created_at: datetime = _column(Moment)
    updated_at: datetime = _column(Moment)
    ended_at: datetime | None = _column(Moment, null=True)


class RecordRow(Table, table=True):
    """A named JSON text that a run keeps: its input, a message, a tool's result."""

    __tablename__ = "turnkeeper_records"

    run_id: str = _run_id()
    name: str = _column(Name, key=True)
    body: str = _column(sa.Text)


class EventRow(Table, table=True):
    __tablename__ = "turnkeeper_events"

    run_id: str = _run_id()
    seq: int = _column(sa.Integer, key=True)
    type: str = _column(sa.Text)
    at: datetime = _column(Moment)
    data: dict[str, Any] = _column(Json)


class MailRow(Table, table=True):
    """Something that reached a run from outside. It is kept after it has been read."""

    __tablename__ = "turnkeeper_inbox"

    run_id: str = _run_id()
    number: int = _column(sa.Integer, key=True)
    kind: str = _column(sa.Text)
    data: dict[str, Any] = _column(Json)


class WorkerRow(Table, table=True):
    __tablename__ = "turnkeeper_workers"

    id: str = _column(sa.Text, key=True)
    queues: list[str] = _column(Json)
    slots: int = _column(sa.Integer)
    draining: bool = _column(sa.Boolean)
    started_at: datetime = _column(Moment)
    expires_at: datetime = _column(Moment)


metadata = Table.metadata
runs = RunRow.__table__
records = RecordRow.__table__
events = EventRow.__table__
inbox = MailRow.__table__
workers = WorkerRow.__table__
