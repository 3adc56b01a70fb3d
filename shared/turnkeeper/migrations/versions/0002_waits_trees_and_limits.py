"""Trees of runs, budgets, deadlines, labels, limits, hooks and schedules."""

import sqlalchemy as sa
from alembic import op

from turnkeeper.migrations.shapes import ID, MOMENT, optional, partial_index, required, table_of_runs

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    for column in (
        *optional(ID, "root_id"),
        *optional(MOMENT, "deadline_at"),
        *optional(sa.Text, "budget"),
        *required(sa.Float, "seconds", default="0"),
        *required(sa.Integer, "depth", "children", "priority", "reserved", default="0"),
        *required(sa.Boolean, "detached", "swept", "limited", "drafting", "budgeted", default="0"),
        *required(sa.Text, "labels", "below", default="{}"),
        *required(sa.Text, "asked_subjects", "subjects", default="[]"),
    ):
        op.add_column("turnkeeper_runs", column)
    partial_index("turnkeeper_runs_deadline", ["deadline_at"], "deadline_at IS NOT NULL")
    partial_index("turnkeeper_runs_children", ["parent_id"], "parent_id IS NOT NULL")
    partial_index("turnkeeper_runs_queued_children", ["due_at"], "parent_id IS NOT NULL AND status = 'queued'")
    op.add_column("turnkeeper_workers", required(sa.Text, "subjects", default="{}")[0])

    table_of_runs("turnkeeper_labels", sa.Column("name", sa.Text, primary_key=True), *required(sa.Text, "value"))
    op.create_index("turnkeeper_labels_value", "turnkeeper_labels", ["name", "value"])
    op.create_table(
        "turnkeeper_limits",
        sa.Column("subject", sa.Text, primary_key=True),
        *optional(sa.Integer, "concurrency"),
        *optional(sa.Text, "rate", "hours"),
        *optional(MOMENT, "cooldown_until", "next_at"),
    )
    op.create_table(
        "turnkeeper_hooks",
        sa.Column("queue", sa.Text, primary_key=True),
        sa.Column("occasion", sa.Text, primary_key=True),
        *required(sa.Text, "task"),
    )
    table_of_runs(
        "turnkeeper_hook_calls",
        sa.Column("seq", sa.Integer, primary_key=True),
        sa.Column("occasion", sa.Text, primary_key=True),
        *required(sa.Text, "status", "queue", "task"),
        *required(sa.Integer, "attempts", default="0"),
        *required(MOMENT, "due_at"),
    )
    op.create_index("turnkeeper_hook_calls_due", "turnkeeper_hook_calls", ["due_at"])
    op.create_table(
        "turnkeeper_schedules",
        sa.Column("name", sa.Text, primary_key=True),
        *optional(MOMENT, "tick"),
        *optional(ID, "run_id"),
    )
