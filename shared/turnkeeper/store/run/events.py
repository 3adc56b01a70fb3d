"""Each run's ordered log."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa

from turnkeeper.model import Event
from turnkeeper.store.db.columns import current_vault, now
from turnkeeper.store.db.tables import events
from turnkeeper.store.db.vault import Vault

NewEvent = tuple[str, dict[str, Any]]

_APPEND = sa.insert(events).values(at=now())
_READ = (
    sa.select(events)
    .where(events.c.run_id == sa.bindparam("run_id"), events.c.seq > sa.bindparam("after"))
    .order_by(events.c.seq)
    .limit(sa.bindparam("limit"))
)


def append(connection: sa.Connection, run_id: str, last_seq: int, new: Sequence[NewEvent]) -> None:
    """The caller holds the run's row lock, so events become visible in the order of their `seq`."""
    if new:
        connection.execute(_APPEND, rows(current_vault.get(), run_id, last_seq, new))


def rows(vault: Vault, run_id: str, last_seq: int, new: Sequence[NewEvent]) -> list[dict[str, Any]]:
    return [
        vault.packed(events, {"run_id": run_id, "seq": seq, "type": type, "data": data})
        for seq, (type, data) in enumerate(new, last_seq + 1)
    ]


def read(connection: sa.Connection, run_id: str, after: int, limit: int) -> list[Event]:
    rows = connection.execute(_READ, {"run_id": run_id, "after": after, "limit": limit})
    return [Event(**row) for row in rows.mappings()]


def open_drafts(connection: sa.Connection, run_id: str, unwritten: Sequence[NewEvent]) -> list[dict[str, Any]]:
    """The `turn`, `attempt` and any `step` of each text that was streamed last, and neither stands nor is void."""
    own = events.c.run_id == run_id

    def last(type: str, *conditions: Any) -> Any:
        query = sa.select(events.c.seq).where(own, events.c.type == type, *conditions).correlate(None)
        return query.order_by(events.c.seq.desc()).limit(1).scalar_subquery()

    since = sa.func.coalesce(last("turn.finished", events.c.seq < last("text.delta")), 0)
    stored = connection.execute(
        sa.select(events.c.type, events.c.data).where(own, events.c.seq > since).order_by(events.c.seq)
    )
    drafts = {}
    for type, data in (*stored, *unwritten):
        if type == "text.delta":
            drafts[data.get("step")] = {name: value for name, value in data.items() if name != "text"}
        elif type in ("model.responded", "step.finished", "text.void"):
            drafts.pop(data.get("step"), None)
    return list(drafts.values())
