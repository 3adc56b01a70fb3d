"""What reaches a run from outside."""

from __future__ import annotations

from typing import Any, NamedTuple

import sqlalchemy as sa

from turnkeeper.store.tables import inbox


class Mail(NamedTuple):
    number: int
    kind: str
    data: dict[str, Any]


def add(connection: sa.Connection, run_id: str, mail: Mail) -> None:
    connection.execute(sa.insert(inbox), {"run_id": run_id, **mail._asdict()})


def read(connection: sa.Connection, run_id: str, after: int, through: int) -> list[Mail]:
    query = sa.select(inbox.c.number, inbox.c.kind, inbox.c.data).order_by(inbox.c.number)
    rows = connection.execute(query.where(inbox.c.run_id == run_id, inbox.c.number.between(after + 1, through)))
    return [Mail(*row) for row in rows]
