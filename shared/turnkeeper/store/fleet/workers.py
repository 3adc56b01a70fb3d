"""Which workers are alive, and what they can run."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

import sqlalchemy as sa

from turnkeeper.store.db.columns import current_vault, now
from turnkeeper.store.db.dialects import insert
from turnkeeper.store.db.tables import workers

LONG_DEAD = workers.c.expires_at < now(-3600)


class Worker(NamedTuple):
    id: str
    queues: list[str]
    slots: int
    subjects: dict[str, list[str]]
    draining: bool = False
    has_own_queue: bool = False


_ALIVE = sa.select(*(workers.c[field] for field in Worker._fields)).where(workers.c.expires_at > now())


def announce(connection: sa.Connection, worker: Worker, seconds: float) -> None:
    """Count as alive for this many seconds more."""
    values = worker._asdict() | {"expires_at": now(seconds), "key_ids": current_vault.get().keys.ids}
    statement = insert(connection, workers).values(**values, started_at=now())
    connection.execute(statement.on_conflict_do_update(index_elements=["id"], set_=values))


def leave(connection: sa.Connection, worker_id: str) -> None:
    connection.execute(sa.delete(workers).where(workers.c.id == worker_id))


def forget_the_dead(connection: sa.Connection) -> list[str]:
    """Remove those that died over an hour ago, and return their ids."""
    return list(connection.scalars(sa.delete(workers).where(LONG_DEAD).returning(workers.c.id)))


def alive(connection: sa.Connection) -> list[Worker]:
    return [Worker(*row) for row in connection.execute(_ALIVE)]


def slots_by_queue(fleet: Iterable[Worker]) -> Counter[str]:
    slots: Counter[str] = Counter()
    for worker in fleet:
        if not worker.draining:
            slots.update(dict.fromkeys(worker.queues, worker.slots))
    return slots
