"""The fleet's running totals, and the census of live runs. Neither costs more for the runs that have ended."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import NamedTuple

import sqlalchemy as sa

from turnkeeper.encoding import dumps
from turnkeeper.model import Status
from turnkeeper.store.db.columns import now
from turnkeeper.store.db.dialects import insert
from turnkeeper.store.db.tables import LIVE, counters, runs

TURNS, TURNS_WITHIN, TURN_SECONDS = "turns", "turns_within", "turn_seconds"
TOKENS, USD, TAKEOVERS = "tokens", "usd", "takeovers"
BOUNDS = (0.05, 0.25, 1.0, 2.5, 5.0, 10.0, 30.0, 60.0, 120.0, 300.0, 600.0, float("inf"))
"""Of a turn's time. `TURNS_WITHIN` counts each turn once, under the lowest bound that holds it."""

Series = tuple[str, ...]
"""A counter's name, and then the values of its labels."""


class Group(NamedTuple):
    queue: str
    status: Status
    runs: int
    overdue: float
    """Seconds since the first of them became due."""


_ALIKE = (runs.c.queue, runs.c.status)
_CENSUS = sa.select(*_ALIKE, sa.func.count(), sa.func.min(runs.c.due_at), now()).where(LIVE).group_by(*_ALIKE)


def add(connection: sa.Connection, amounts: Mapping[Series, float]) -> None:
    # In one order, or two workers' statements could deadlock.
    rows = [{"name": name, "labels": dumps(labels), "value": by} for (name, *labels), by in sorted(amounts.items())]
    statement = insert(connection, counters).values(rows)
    total = {"value": counters.c.value + statement.excluded.value}
    connection.execute(statement.on_conflict_do_update(index_elements=["name", "labels"], set_=total))


def read(connection: sa.Connection) -> dict[Series, float]:
    return {(row.name, *json.loads(row.labels)): row.value for row in connection.execute(sa.select(counters))}


def census(connection: sa.Connection) -> list[Group]:
    return [
        Group(queue, Status(status), count, max((clock - (due_at or clock)).total_seconds(), 0))
        for queue, status, count, due_at, clock in connection.execute(_CENSUS)
    ]
