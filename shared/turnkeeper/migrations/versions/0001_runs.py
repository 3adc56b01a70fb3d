"""Runs, with their records, events and inbox, and the workers."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

ID = sa.Uuid(as_uuid=False)
NAME = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")
MOMENT = sa.DateTime(timezone=True).with_variant(sa.Float(), "sqlite")


def required(type: Any, *names: str, default: str | None = None) -> list[sa.Column[Any]]:
    return [sa.Column(name, type, nullable=False, server_default=default) for name in names]


def optional(type: Any, *names: str) -> list[sa.Column[Any]]:
    return [sa.Column(name, type) for name in names]


def table_of_runs(table: str, key: sa.Column[Any], *columns: sa.Column[Any]) -> None:
    run_id = sa.Column("run_id", ID, sa.ForeignKey("turnkeeper_runs.id", ondelete="CASCADE"), primary_key=True)
    op.create_table(table, run_id, key, *columns)


def partial_index(name: str, columns: list[str], where: str, unique: bool = False) -> None:
    condition = sa.text(where)
    op.create_index(name, "turnkeeper_runs", columns, unique=unique, postgresql_where=condition, sqlite_where=condition)


def upgrade() -> None:
    op.create_table(
        "turnkeeper_runs",
        sa.Column("id", ID, primary_key=True),
        *optional(ID, "parent_id"),
        *required(MOMENT, "created_at", "updated_at"),
        *optional(MOMENT, "due_at", "published_at", "ended_at"),
        *required(sa.Integer, "epoch", "writes", "step", "retries", "deaths", "crashes", default="0"),
        *required(sa.Integer, "seq", "mail", "turns", default="0"),
        *required(sa.Boolean, "cancel_requested", "pause_requested", "watched", default="0"),
        *required(sa.Text, "kind", "name", "tenant", "fingerprint", "queue", "status"),
        *required(NAME, "lane"),
        *required(sa.Text, "waiting_for", default="[]"),
        *required(sa.Text, "usage", default="{}"),
        *optional(sa.Text, "key", "reason", "worker", "checkpoint", "output", "error"),
        sa.CheckConstraint(
            "(status IN ('completed', 'failed', 'cancelled')) = (ended_at IS NOT NULL)", name="turnkeeper_runs_ended"
        ),
        sa.CheckConstraint(
            "status = 'queued' OR (status = 'running') = (published_at IS NOT NULL)", name="turnkeeper_runs_published"
        ),
    )
    op.create_index("turnkeeper_runs_created", "turnkeeper_runs", ["created_at", "id"])
    partial_index("turnkeeper_runs_key", ["tenant", "key"], "key IS NOT NULL", unique=True)
    partial_index("turnkeeper_runs_ready", ["lane", "due_at"], "status = 'queued' AND published_at IS NULL")
    partial_index("turnkeeper_runs_in_flight", ["published_at"], "published_at IS NOT NULL")
    partial_index("turnkeeper_runs_timed", ["due_at"], "status = 'waiting' AND due_at IS NOT NULL")

    table_of_runs("turnkeeper_records", sa.Column("name", NAME, primary_key=True), *required(sa.Text, "body"))
    table_of_runs(
        "turnkeeper_events",
        sa.Column("seq", sa.Integer, primary_key=True),
        *required(MOMENT, "at"),
        *required(sa.Text, "type", "data"),
    )
    table_of_runs(
        "turnkeeper_inbox", sa.Column("number", sa.Integer, primary_key=True), *required(sa.Text, "kind", "data")
    )
    op.create_table(
        "turnkeeper_workers",
        sa.Column("id", sa.Text, primary_key=True),
        *required(sa.Text, "queues"),
        *required(sa.Integer, "slots"),
        *required(sa.Boolean, "draining"),
        *required(MOMENT, "started_at", "expires_at"),
    )
