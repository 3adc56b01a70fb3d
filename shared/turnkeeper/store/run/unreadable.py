"""A run whose row cannot be read. It stands still and says why, and harms no other."""

from __future__ import annotations

import sqlalchemy as sa

from turnkeeper.errors import DamagedValue, UnreadableValue
from turnkeeper.model import Status
from turnkeeper.store.db.columns import current_vault, now
from turnkeeper.store.db.tables import LIVE, runs
from turnkeeper.store.db.vault import READ_UNDER_LOCK
from turnkeeper.store.run import events

_RESET: dict[str, object] = dict.fromkeys(READ_UNDER_LOCK) | {"waiting_for": []}


def block(connection: sa.Connection, run_id: str, error: UnreadableValue) -> None:
    """The one transition that does without `locked`, which has to read the row."""
    reason = f"{error}\nThen: turnkeeper resume {run_id}"
    changes = current_vault.get().packed(runs, {"reason": reason, "status": Status.BLOCKED}, id=run_id)
    changes |= dict.fromkeys(("due_at", "published_at", "deadline_at"))
    changes |= {"epoch": runs.c.epoch + 1, "seq": runs.c.seq + 1, "updated_at": now()}
    if seq := connection.scalar(sa.update(runs).where(runs.c.id == run_id, LIVE).values(changes).returning(runs.c.seq)):
        events.append(connection, run_id, seq - 1, [("run.blocked", {"reason": reason})])


def discard_damaged(connection: sa.Connection, run_id: str) -> None:
    """For a cancel, which needs none of these."""
    for name, empty in _RESET.items():
        try:
            connection.scalar(sa.select(runs.c[name]).where(runs.c.id == run_id))
        except DamagedValue:
            changes = current_vault.get().packed(runs, {name: empty}, id=run_id)
            connection.execute(sa.update(runs).where(runs.c.id == run_id).values(changes))
