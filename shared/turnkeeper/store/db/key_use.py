"""Which encryption keys a store's values and workers use."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import sqlalchemy as sa

from turnkeeper.encryption import NONE, VARIABLE, Keys, missing
from turnkeeper.errors import InvalidInput, UnreadableValue
from turnkeeper.store.db import tables
from turnkeeper.store.db.columns import now
from turnkeeper.store.db.dialects import insert
from turnkeeper.store.db.vault import EMPTY, private_columns

RECHECK_SECONDS = 1.0
ENCRYPTED = {table: [*private_columns(table)] for table in (tables.runs, tables.events, tables.inbox, tables.logs)}
ENCRYPTED[tables.records] = ["body"]


def check(connection: sa.Connection, keys: Keys) -> None:
    """Refuse a process that could not read the store, or that would write what a worker cannot read."""
    known, held = known_keys(connection), of_workers(connection)
    for key_id in known - {NONE, *keys.ids}:
        if any(ids[0] == key_id for ids in held.values()) or is_used(connection, key_id):
            raise missing(key_id)
    if keys.first != NONE and (lacking := [worker for worker, ids in held.items() if keys.first not in ids]):
        raise InvalidInput(
            f"The worker {lacking[0]} lacks the first key of {VARIABLE}, so it could not read what this process "
            "writes. Stop it, or first restart every process with the new key in second place: OLD,NEW or none,NEW."
        )


def register(connection: sa.Connection, keys: Keys) -> set[str]:
    """Returns the known keys."""
    known = known_keys(connection)
    if keys.ids == [NONE] or keys.first in known:
        return known
    connection.execute(insert(connection, tables.keys).values(id=keys.first).on_conflict_do_nothing())
    return known | {keys.first}


def recheck(connection: sa.Connection, keys: Keys, before: set[str]) -> set[str]:
    known = known_keys(connection)
    if keys.first in before - known:
        raise UnreadableValue(f"The store has moved to another key. Restart this process with the new {VARIABLE}.")
    if lacking := known - before - {NONE, *keys.ids}:
        raise missing(min(lacking))
    return known


def known_keys(connection: sa.Connection) -> set[str]:
    return set(connection.scalars(sa.select(tables.keys.c.id)))


def of_workers(connection: sa.Connection) -> dict[str, list[str]]:
    workers = tables.workers.c
    rows = connection.execute(sa.select(workers.id, workers.key_ids).where(workers.expires_at > now()))
    return {row.id: row.key_ids for row in rows}


def under(text: Any, key_id: str) -> sa.ColumnElement[bool]:
    """Whether a stored text is as this key would write it."""
    sealed: sa.ColumnElement[bool] = text.startswith(f"!{key_id}:")
    return sealed | ~text.startswith("!") if key_id == NONE else sealed


def not_under(text: Any, key_id: str) -> sa.ColumnElement[bool]:
    return sa.and_(~under(text, key_id), text != EMPTY)


def any_value(table: sa.Table, condition: Callable[[Any], Any]) -> sa.ColumnElement[bool]:
    return sa.or_(*(condition(sa.type_coerce(table.c[name], sa.Text)) for name in ENCRYPTED[table]))


def has_others(connection: sa.Connection, key_id: str) -> bool:
    """A quick look, at the oldest runs."""
    oldest = sa.select(tables.runs.c.id).order_by(tables.runs.c.created_at).limit(100)
    others = any_value(tables.records, lambda text: not_under(text, key_id))
    return bool(connection.scalar(sa.select(sa.exists().where(tables.records.c.run_id.in_(oldest), others))))


def hidden_by_another(digest: Any, key_id: str) -> sa.ColumnElement[bool]:
    text = sa.type_coerce(digest, sa.Text)
    return ~text.startswith(f"~{key_id}") & (text != "") if key_id else text.startswith("~")


def is_used(connection: sa.Connection, key_id: str) -> bool:
    """A ticket outlives its run, and would be done again if it could not be found."""
    uses = [any_value(table, lambda text: under(text, key_id)) for table in ENCRYPTED]
    uses.append(~hidden_by_another(tables.tickets.c.id, key_id))
    return any(connection.scalar(sa.select(sa.exists().where(each))) for each in uses)
