"""Threads, and the keys of messages."""

import sqlalchemy as sa
from alembic import op

from turnkeeper.migrations.shapes import ID, MOMENT, optional, partial_index, required, table_of_runs

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    for column in (*optional(sa.Text, "thread", "copied_thread"), *optional(ID, "first_id")):
        op.add_column("turnkeeper_runs", column)
    op.add_column("turnkeeper_runs", *optional(sa.Integer, "position"))
    partial_index("turnkeeper_runs_thread", ["first_id", "position"], "position IS NOT NULL", unique=True)
    partial_index("turnkeeper_runs_thread_live", ["first_id", "position"], "position IS NOT NULL AND ended_at IS NULL")
    partial_index("turnkeeper_runs_copies", ["tenant", "copied_thread"], "copied_thread IS NOT NULL")

    names = required(sa.Text, "tenant", "name")
    table_of_runs("turnkeeper_threads", *names, *required(sa.Integer, "runs"), *required(MOMENT, "updated_at"))
    op.create_index("turnkeeper_threads_name", "turnkeeper_threads", ["tenant", "name"], unique=True)
    op.create_index("turnkeeper_threads_latest", "turnkeeper_threads", ["tenant", "updated_at"])

    op.add_column("turnkeeper_inbox", *optional(sa.Text, "key"))
    op.create_index("turnkeeper_inbox_key", "turnkeeper_inbox", ["run_id", "key"], unique=True)
