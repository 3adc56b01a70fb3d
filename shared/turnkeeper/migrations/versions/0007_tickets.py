"""Tickets."""

import sqlalchemy as sa
from alembic import op

from turnkeeper.migrations.shapes import ID, optional, required

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    op.create_table(
        "turnkeeper_tickets",
        *required(sa.Text, "tenant", "id", "name"),
        *required(ID, "plan_id"),
        *optional(sa.Text, "result"),
        *required(sa.Text, "pushed", default="[]"),
        sa.PrimaryKeyConstraint("tenant", "id"),
    )
