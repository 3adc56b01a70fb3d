"""A run whose row cannot be read. It stands still and says why, and harms no other."""

from __future__ import annotations

import sqlalchemy as sa

from turnkeeper.errors import DamagedValue, UnreadableValue
from turnkeeper.model import Status
from turnkeeper.store.db.columns import current_vault, now
from turnkeeper.store.db.database import Database
from turnkeeper.store.db.tables import LIVE, runs
from turnkeeper.store.db.vault import READ_UNDER_LOCK
from turnkeeper.store.run import events
from turnkeeper.store.run.transitions import locked

_RESET: dict[str, object] = dict.fromkeys(READ_UNDER_LOCK) | {"waiting_for": []}


def block_turn(database: Database, run_id: str, error: UnreadableValue, is_ours: sa.ColumnElement[bool]) -> None:
    """Block it as any other run, with its hook, unless the lock itself needs what cannot be read."""
    ours = sa.select(runs.c.id).where(runs.c.id == run_id, is_ours).with_for_update(key_share=True)
    try:
        with database.transaction() as connection, locked(connection, run_id) as run:
            if connection.scalar(ours):
                run.fence()
                run.block(_reason(run_id, error))
    except UnreadableValue:
        with database.transaction() as connection:
            if connection.scalar(ours):
                block(connection, run_id, error)


def block(connection: sa.Connection, run_id: str, error: UnreadableValue) -> None:
    """The one transition that does without `locked`, which has to read the row."""
    reason = _reason(run_id, error)
    changes = current_vault.get().packed(runs, {"reason": reason, "status": Status.BLOCKED}, id=run_id)
    changes |= dict.fromkeys(("due_at", "published_at", "deadline_at"))
    changes |= {"epoch": runs.c.epoch + 1, "seq": runs.c.seq + 1, "updated_at": now()}
    if seq := connection.scalar(sa.update(runs).where(runs.c.id == run_id, LIVE).values(changes).returning(runs.c.seq)):
        events.append(connection, run_id, seq - 1, [("run.blocked", {"reason": reason})])


def _reason(run_id: str, error: UnreadableValue) -> str:
    return f"{error}\nThen: turnkeeper resume {run_id}"


def discard_damaged(connection: sa.Connection, run_id: str) -> None:
    """For a cancel, which needs none of these."""
    for name, empty in _RESET.items():
        try:
            connection.scalar(sa.select(runs.c[name]).where(runs.c.id == run_id))
        except DamagedValue:
            changes = current_vault.get().packed(runs, {name: empty}, id=run_id)
            connection.execute(sa.update(runs).where(runs.c.id == run_id).values(changes))
