"""Messages that have come and have not been read yet."""

from __future__ import annotations

import json
from collections.abc import Iterator
from typing import Any

import sqlalchemy as sa

from turnkeeper import attachments
from turnkeeper.encoding import dumps
from turnkeeper.model import PendingMessage
from turnkeeper.store.db.tables import LIVE_IN_A_THREAD, runs
from turnkeeper.store.run import records
from turnkeeper.store.waits import inbox

_MOST_QUEUED = 100
_RUN = sa.select(*(runs.c[name] for name in ("id", "parent_id", "first_id", "position", "mail", "checkpoint")))


def unread(connection: sa.Connection, run_id: str, mail: int, checkpoint: dict[str, Any]) -> list[inbox.Mail]:
    """Those that the checkpoint has not counted in, and that no `receive` of this turn has got."""
    read, left, taken = checkpoint.get("mail", 0), checkpoint.get("unread", []), checkpoint.get("taken", [])
    if mail <= read and not left:
        return []
    arrived = inbox.read(connection, run_id, min(left) - 1 if left else read, mail)
    messages = [it for it in arrived if it.kind == "message" and it.data["text"] and it.number not in taken]
    entries = map(json.loads, records.read_prefix(connection, run_id, "call/").values()) if messages else ()
    received = {entry["message"] for entry in entries if "message" in entry and "text" in entry}
    return [it for it in messages if (it.number > read or it.number in left) and it.number not in received]


def around(connection: sa.Connection, run_id: str | None) -> Iterator[PendingMessage]:
    """All that may bear on what this run asks."""
    while run_id and (run := connection.execute(_RUN.where(runs.c.id == run_id)).first()):
        yield from _sent_to(connection, run)
        if run.position:
            behind = _RUN.where(LIVE_IN_A_THREAD, runs.c.first_id == run.first_id, runs.c.position > run.position)
            for each in connection.execute(behind.order_by(runs.c.position).limit(_MOST_QUEUED)).all():
                given = json.loads(records.read(connection, each.id, ["input"])["input"])
                yield PendingMessage(
                    run_id=each.id, text=attachments.text_of(given.get("prompt", dumps(given.get("input"))))
                )
                yield from _sent_to(connection, each)
        run_id = run.parent_id


def _sent_to(connection: sa.Connection, run: Any) -> Iterator[PendingMessage]:
    for mail in unread(connection, run.id, run.mail, run.checkpoint or {}):
        yield PendingMessage(run_id=run.id, text=attachments.text_of(mail.data["text"]), by=mail.data.get("by"))
