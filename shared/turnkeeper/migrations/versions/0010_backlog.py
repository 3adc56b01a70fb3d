"""The backlog's lanes, and the gates behind which limits hold them."""

import sqlalchemy as sa
from alembic import op

from turnkeeper.migrations.shapes import MOMENT, NAME, partial_index, required

revision = "0010"
down_revision = "0009"


def upgrade() -> None:
    op.add_column("turnkeeper_runs", *required(sa.Boolean, "filed", default="0"))
    partial_index(
        "turnkeeper_runs_arrived", ["queue", "due_at"], "status = 'queued' AND published_at IS NULL AND NOT filed"
    )
    op.create_table(
        "turnkeeper_lanes",
        sa.Column("id", NAME, primary_key=True),
        *required(sa.Text, "queue", "tenant", "asked_subjects", "held_by"),
        *required(sa.Integer, "priority", "weight"),
        *required(MOMENT, "served_at"),
    )
    op.create_index("turnkeeper_lanes_oldest", "turnkeeper_lanes", ["queue", "held_by", "served_at"])
    op.create_index("turnkeeper_lanes_lightest", "turnkeeper_lanes", ["queue", "held_by", "weight", "served_at"])
    op.create_index("turnkeeper_lanes_tenant", "turnkeeper_lanes", ["tenant", "priority"])
    op.create_table(
        "turnkeeper_gates",
        sa.Column("subject", sa.Text, primary_key=True),
        sa.Column("queue", sa.Text, primary_key=True),
        *required(MOMENT, "opens_at"),
    )
    op.create_index("turnkeeper_gates_due", "turnkeeper_gates", ["queue", "opens_at"])
