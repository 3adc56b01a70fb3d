"""Rewrites every stored value under the first key, a few rows of one run at a time, while the fleet runs."""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any

import sqlalchemy as sa

from turnkeeper.encryption import VARIABLE
from turnkeeper.errors import InvalidInput, UnreadableValue
from turnkeeper.store.db import key_use, tables
from turnkeeper.store.db.columns import Packed, current_vault
from turnkeeper.store.db.database import Database
from turnkeeper.store.db.vault import private_columns
from turnkeeper.store.run import records

_PAGE = 200


def reencrypt(database: Database) -> Iterator[int]:
    """Yields the number of rows in each write. Wherever it is interrupted, every row is under one key or another."""
    first, uses = database.vault.keys.first, tables.blob_uses.c
    with database.connect() as connection:
        if behind := [worker for worker, ids in key_use.of_workers(connection).items() if ids[0] != first]:
            raise InvalidInput(f"The worker {behind[0]} writes with another key. Give it the same {VARIABLE} first.")
    yield from _rewrite_all(database)
    with database.transaction() as connection:
        connection.execute(sa.delete(tables.keys).where(tables.keys.c.id != first))
    time.sleep(key_use.RECHECK_SECONDS)  # An application that still has another key first has then been told.
    with database.connect() as connection:
        replaced = connection.execute(sa.select(*uses).where(~uses.name.startswith(f"{first}_", autoescape=True))).all()
    yield from _rewrite_all(database)
    with database.transaction() as connection:
        for run_id, name in replaced:
            connection.execute(sa.delete(tables.blob_uses).filter_by(run_id=run_id, name=name))
        connection.execute(sa.delete(tables.results).where(key_use.hidden_by_another(tables.results.c.id, first)))
    database.vault.blobs.sweep(database.transaction)
    if database.embedded:  # The file's free pages hold the values as they were.
        with database.connect() as connection:
            connection.exec_driver_sql("VACUUM")
            connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)")


def _rewrite_all(database: Database) -> Iterator[int]:
    faults: dict[str, UnreadableValue] = {}
    for table in key_use.ENCRYPTED:
        yield from _rewrite_table(database, table, faults)
    yield from _rewrite_tickets(database)
    if faults:
        raise UnreadableValue(
            f"All is rewritten but {len(faults)} runs that cannot be read, such as {', '.join([*faults][:5])}. "
            f"Mend or erase those, and repeat. {next(iter(faults.values()))}"
        )


def _rewrite_tickets(database: Database) -> Iterator[int]:
    keys, stored = database.vault.keys, sa.type_coerce(tables.tickets.c.id, sa.Text)
    with database.connect() as connection:
        stale = set(connection.scalars(sa.select(stored).where(key_use.hidden_by_another(stored, keys.first))))
    for each in stale:
        with database.transaction() as connection:
            connection.execute(sa.update(tables.tickets).where(stored == each).values(id=keys.reveal(each)))
        yield 1


def _rewrite_table(database: Database, table: sa.Table, faults: dict[str, UnreadableValue]) -> Iterator[int]:
    key, first = list(table.primary_key), database.vault.keys.first
    stale = key_use.any_value(table, lambda text: key_use.not_under(text, first))
    stale |= key_use.hidden_by_another(table.c.fingerprint, first) if table is tables.runs else sa.false()
    after: list[Any] = []
    while True:
        with database.connect() as connection:
            page = connection.execute(sa.select(*key).where(stale, *after).order_by(*key).limit(_PAGE)).all()
        if not page:
            return
        for run_id, rows in groupby(page, lambda row: row[0]):
            try:
                with database.transaction() as connection:
                    # More than a lock: a group commit that has seen the old rows finds that the run has changed.
                    connection.execute(sa.update(tables.runs).filter_by(id=run_id).values(seq=tables.runs.c.seq))
                    done = sum(_rewrite(connection, table, row) for row in rows)
            except UnreadableValue as error:
                faults[run_id] = error
            else:
                yield done
        after = [sa.tuple_(*key) > tuple(page[-1])]


def _rewrite(connection: sa.Connection, table: sa.Table, key: Sequence[Any]) -> bool:
    vault, this = current_vault.get(), [column == value for column, value in zip(table.primary_key, key, strict=True)]
    if table is tables.records:
        if (stored := connection.scalar(sa.select(table.c.body).where(*this).with_for_update())) is None:
            return False
        run_id, name = key[0], records.real_name(vault.keys, key[1])
        row = records.row(vault, run_id, name, vault.unpack(records.LABEL, [run_id, name], stored))
        connection.execute(records.writing(connection.dialect.name), row)
        if row["name"] != key[1]:
            connection.execute(sa.delete(table).where(*this))
        return True
    columns = private_columns(table)
    texts = [sa.type_coerce(table.c[name], sa.Text).label(name) for name in columns]
    digests = [table.c.fingerprint] if table is tables.runs else []
    if (found := connection.execute(sa.select(*texts, *digests).where(*this)).mappings().first()) is None:
        return False
    values = dict(found)
    for name, column in columns.items():
        if values[name] is not None:
            values[name] = Packed(vault.pack(column.label, key, vault.unpack(column.label, key, values[name])))
    connection.execute(sa.update(table).where(*this).values(values))
    return True
