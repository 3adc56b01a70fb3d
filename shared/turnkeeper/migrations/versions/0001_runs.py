"""Runs, with their records, events and inbox, and the workers."""

import sqlalchemy as sa
from alembic import op

from turnkeeper.migrations.shapes import ID, MOMENT, NAME, optional, partial_index, required, table_of_runs

revision = "0001"
down_revision = None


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
