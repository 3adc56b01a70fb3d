"""What reaches a run from outside."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any, NamedTuple

import sqlalchemy as sa

from turnkeeper.store.db.columns import current_vault
from turnkeeper.store.db.tables import inbox

_READ = (
    sa.select(inbox.c.number, inbox.c.kind, inbox.c.data)
    .where(
        inbox.c.run_id == sa.bindparam("run_id"), inbox.c.number.between(sa.bindparam("first"), sa.bindparam("last"))
    )
    .order_by(inbox.c.number)
)


class Mail(NamedTuple):
    number: int
    kind: str
    data: dict[str, Any]


def add(connection: sa.Connection, run_id: str, mail: Mail, key: str | None) -> None:
    connection.execute(
        sa.insert(inbox), current_vault.get().packed(inbox, {"run_id": run_id, "key": key, **mail._asdict()})
    )


def with_key(connection: sa.Connection, run_ids: Collection[str], key: str) -> Any:
    return connection.scalar(sa.select(inbox.c.data).where(inbox.c.run_id.in_(run_ids), inbox.c.key == key).limit(1))


def read(connection: sa.Connection, run_id: str, after: int, through: int) -> list[Mail]:
    rows = connection.execute(_READ, {"run_id": run_id, "first": after + 1, "last": through})
    return [Mail(*row) for row in rows]


def of_kinds(connection: sa.Connection, run_id: str, *kinds: str) -> list[Mail]:
    rows = connection.execute(_READ.where(inbox.c.kind.in_(kinds)), {"run_id": run_id, "first": 1, "last": 2**31 - 1})
    return [Mail(*row) for row in rows]
