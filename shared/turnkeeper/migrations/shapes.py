"""Shorthand for migrations. Released migrations depend on it, so what is here never changes."""

from typing import Any

import sqlalchemy as sa
from alembic import op

ID = sa.Uuid(as_uuid=False)
NAME = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")
MOMENT = sa.DateTime(timezone=True).with_variant(sa.Float(), "sqlite")


def required(type: Any, *names: str, default: str | None = None) -> list[sa.Column[Any]]:
    return [sa.Column(name, type, nullable=False, server_default=default) for name in names]


def optional(type: Any, *names: str) -> list[sa.Column[Any]]:
    return [sa.Column(name, type) for name in names]


def table_of_runs(table: str, *columns: sa.Column[Any]) -> None:
    run_id = sa.Column("run_id", ID, sa.ForeignKey("turnkeeper_runs.id", ondelete="CASCADE"), primary_key=True)
    op.create_table(table, run_id, *columns)


def partial_index(name: str, columns: list[str], where: str, unique: bool = False) -> None:
    condition = sa.text(where)
    op.create_index(name, "turnkeeper_runs", columns, unique=unique, postgresql_where=condition, sqlite_where=condition)
