"""Usage by day, and an index of jobs."""

import sqlalchemy as sa
from alembic import op

from turnkeeper.migrations.shapes import optional, partial_index, required

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    for column in (*optional(sa.Text, "tallied"), *required(sa.Boolean, "is_tallied", default="0")):
        op.add_column("turnkeeper_runs", column)
    partial_index("turnkeeper_runs_untallied", ["ended_at"], "ended_at IS NOT NULL AND NOT is_tallied")
    partial_index("turnkeeper_runs_ended_jobs", ["ended_at"], "kind = 'job' AND ended_at IS NOT NULL")

    keys = ("day", "tenant", "agent", "model")
    tokens = ("input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens")
    unknown = ("unmeasured_requests", "unpriced_requests", "unmeasured_attempts")
    op.create_table(
        "turnkeeper_usage",
        *required(sa.Text, *keys),
        *required(sa.BigInteger, "runs", "model_runs", "requests", "tool_calls", *tokens, *unknown),
        *required(sa.Float, "usd"),
        sa.PrimaryKeyConstraint(*keys),
    )
