"""Each run's ordered log."""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import Any, NamedTuple

import sqlalchemy as sa

from turnkeeper.encoding import dumps
from turnkeeper.model import Event, Status
from turnkeeper.store.db.columns import Moment, current_vault, now
from turnkeeper.store.db.dialects import is_postgresql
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
PAGE = 500
# A subquery with a limit cannot be hashed, so a plan made for a small table does not go on to scan a large one.
_TAILS = sa.text(f"""
    SELECT given.place, run.status, run.seq, run.watched, event.seq, event.type, event.at, event.data
    FROM json_to_recordset(CAST(:wanted AS json)) AS given (place integer, id uuid, after bigint)
    CROSS JOIN LATERAL (SELECT status, seq, watched FROM turnkeeper_runs WHERE id = given.id LIMIT 1) AS run
    LEFT JOIN LATERAL (
        SELECT * FROM turnkeeper_events WHERE run_id = given.id AND seq > given.after ORDER BY seq LIMIT {PAGE}
    ) AS event ON true
    ORDER BY event.seq
""").columns(at=Moment)
_SQLITE_TAILS = sa.text(f"""
    SELECT given.key, run.status, run.seq AS last, run.watched, event.seq, event.type, event.at, event.data
    FROM json_each(:wanted) AS given
    CROSS JOIN turnkeeper_runs AS run ON run.id = replace(json_extract(given.value, '$.id'), '-', '')
    LEFT JOIN turnkeeper_events AS event ON event.run_id = run.id
        AND event.seq BETWEEN json_extract(given.value, '$.after') + 1 AND json_extract(given.value, '$.after') + {PAGE}
    ORDER BY event.seq
""").columns(at=Moment)


class Tail(NamedTuple):
    """A run's status, the `seq` of its last event and a page of its events, as of one moment."""

    status: Status
    last: int
    is_watched: bool
    events: list[Event]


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


def tails(connection: sa.Connection, vault: Vault, wanted: Sequence[tuple[str, int]]) -> list[Tail | None]:
    """For each run's id and `seq`, the events that follow. None means that there is no such run."""
    given = dumps([{"place": place, "id": run_id, "after": after} for place, (run_id, after) in enumerate(wanted)])
    rows = connection.execute(_TAILS if is_postgresql(connection) else _SQLITE_TAILS, {"wanted": given}).all()
    found: list[Tail | None] = [None] * len(wanted)
    for place, status, last, watched, seq, type, at, stored in rows:
        tail = found[place] = found[place] or Tail(Status(status), last, bool(watched), [])
        if seq is not None:
            run_id = wanted[place][0]
            data = json.loads(vault.unpack("event", [run_id, seq], stored))
            tail.events.append(Event(seq=seq, run_id=run_id, type=type, at=at, data=data))
    return found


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
