"""API tokens, the fleet's counters, trace contexts, and what keeps a long history cheap."""

import sqlalchemy as sa
from alembic import op

from turnkeeper.migrations.shapes import ID, MOMENT, optional, partial_index, required

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.add_column("turnkeeper_runs", *optional(sa.Text, "trace"))
    partial_index("turnkeeper_runs_live", ["created_at", "id"], "ended_at IS NULL")
    for column in ("status", "name", "tenant"):
        partial_index(f"turnkeeper_runs_ended_by_{column}", [column, "created_at", "id"], "ended_at IS NOT NULL")
    partial_index("turnkeeper_runs_ended_roots", ["ended_at"], "ended_at IS NOT NULL AND parent_id IS NULL")
    op.create_table(
        "turnkeeper_tokens",
        sa.Column("id", sa.Text, primary_key=True),
        *required(sa.Text, "name", "digest", "scopes"),
        *optional(sa.Text, "tenant", "issued_by"),
        *required(MOMENT, "created_at"),
        *optional(MOMENT, "expires_at"),
    )
    op.create_index("turnkeeper_tokens_digest", "turnkeeper_tokens", ["digest"], unique=True)
    op.create_table(
        "turnkeeper_counters",
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("labels", sa.Text, primary_key=True),
        *required(sa.Float, "value"),
    )
    op.create_table(
        "turnkeeper_leftovers",
        sa.Column("queue", sa.Text, primary_key=True),
        sa.Column("run_id", ID, primary_key=True),
        *required(sa.Text, "url", "remote"),
        *required(MOMENT, "at"),
    )
