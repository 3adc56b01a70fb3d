"""What commands have printed. A chunk is named by its offset, so storing it twice stores it once."""

from __future__ import annotations

import sqlalchemy as sa

from turnkeeper.store.db.columns import current_vault
from turnkeeper.store.db.dialects import insert
from turnkeeper.store.db.tables import logs

_CHUNKS_A_READ = 32


def end(connection: sa.Connection, run_id: str) -> int:
    return connection.scalar(sa.select(sa.func.max(logs.c.stop)).where(logs.c.run_id == run_id)) or 0


def append(connection: sa.Connection, run_id: str, start: int, chunk: bytes) -> int:
    """Returns where the stored log ends. Another relay's chunk from the same offset may be the one that counts."""
    values = {"run_id": run_id, "start": start, "stop": start + len(chunk), "text": chunk.decode(errors="replace")}
    connection.execute(
        insert(connection, logs).values(current_vault.get().packed(logs, values)).on_conflict_do_nothing()
    )
    return end(connection, run_id)


def read(connection: sa.Connection, run_id: str, start: int) -> tuple[str, int]:
    """Some of the text from this offset on, and the offset after it."""
    query = sa.select(logs.c.stop, logs.c.text).where(logs.c.run_id == run_id, logs.c.start >= start)
    rows = connection.execute(query.order_by(logs.c.start).limit(_CHUNKS_A_READ)).all()
    return "".join(row.text for row in rows), rows[-1].stop if rows else start
