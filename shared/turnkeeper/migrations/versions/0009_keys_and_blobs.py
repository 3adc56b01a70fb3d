"""Encryption keys in use, and big values."""

import secrets

import sqlalchemy as sa
from alembic import op

from turnkeeper.migrations.shapes import NAME, optional, required, table_of_runs

revision = "0009"
down_revision = "0008"


def upgrade() -> None:
    op.add_column("turnkeeper_workers", *required(sa.Text, "key_ids", default='[""]'))
    op.create_table("turnkeeper_keys", sa.Column("id", sa.Text, primary_key=True))
    op.create_table("turnkeeper_blobs", sa.Column("name", NAME, primary_key=True), *optional(sa.LargeBinary, "content"))
    table_of_runs(
        "turnkeeper_blob_uses", sa.Column("name", NAME, sa.ForeignKey("turnkeeper_blobs.name"), primary_key=True)
    )
    op.create_index("turnkeeper_blob_uses_name", "turnkeeper_blob_uses", ["name"])
    identity = op.create_table("turnkeeper_identity", sa.Column("id", sa.Text, primary_key=True))
    op.bulk_insert(identity, [{"id": secrets.token_hex(8)}])
