"""Runs that are pinned to a host, holds, commands' logs and cached checks."""

import sqlalchemy as sa
from alembic import op

from turnkeeper.migrations.shapes import MOMENT, NAME, optional, partial_index, required, table_of_runs

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    for column in required(sa.Boolean, "pinned", "holding", default="0"):
        op.add_column("turnkeeper_runs", column)
    partial_index("turnkeeper_runs_pinned", ["queue"], "pinned AND ended_at IS NULL")
    partial_index("turnkeeper_runs_past_jobs", ["fingerprint", "ended_at"], "kind = 'job' AND status = 'completed'")

    table_of_runs(
        "turnkeeper_holds",
        sa.Column("name", NAME, primary_key=True),
        *required(sa.Boolean, "granted"),
        *optional(sa.Integer, "capacity"),
        *optional(sa.Text, "hours"),
        *required(sa.Integer, "rank"),
        *required(MOMENT, "since"),
    )
    op.create_index("turnkeeper_holds_name", "turnkeeper_holds", ["name"])
    table_of_runs(
        "turnkeeper_logs",
        sa.Column("start", sa.Integer, primary_key=True),
        *required(sa.Integer, "stop"),
        *required(sa.Text, "text"),
    )
    op.create_table(
        "turnkeeper_results",
        sa.Column("id", sa.Text, primary_key=True),
        *required(sa.Text, "name", "body", "checksum"),
        *required(MOMENT, "at"),
    )
    op.create_index("turnkeeper_results_name", "turnkeeper_results", ["name", "at"])
