"""The sessions that a worker holds open for a run, and which workers can be sent that run's turns."""

import sqlalchemy as sa
from alembic import op

from turnkeeper.migrations.shapes import optional

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.add_column("turnkeeper_runs", *optional(sa.Text, "sessions"))
    op.add_column("turnkeeper_workers", sa.Column("has_own_queue", sa.Boolean, nullable=False, server_default="0"))
