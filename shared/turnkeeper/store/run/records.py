"""The named JSON texts that a run keeps. The runs of a thread keep their conversation once, under the first's id."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping
from functools import cache
from typing import Any

import sqlalchemy as sa

from turnkeeper import transcript
from turnkeeper.encryption import NONE, Keys
from turnkeeper.store.db.columns import current_vault
from turnkeeper.store.db.dialects import insert
from turnkeeper.store.db.tables import records
from turnkeeper.store.db.vault import Vault

LABEL = "record"

_WITH_HASHES = ("call", "shared", "state")
_HASHED = re.compile(rf"((?:{'|'.join(_WITH_HASHES)})/)(.*[0-9a-f]{{16}}.*)", re.DOTALL)
_BATCH = 5000
_OF_RUN = records.c.run_id == sa.bindparam("run_id")
_NAMED = records.c.name.in_(sa.bindparam("names", expanding=True))
_READ = sa.select(records.c.name, records.c.body).where(_OF_RUN, _NAMED)
_READ_RANGE = sa.select(records.c.name, records.c.body).where(
    _OF_RUN, records.c.name >= sa.bindparam("first"), records.c.name <= sa.bindparam("last")
)


def read(connection: sa.Connection, run_id: str, names: Collection[str]) -> dict[str, str]:
    keys = current_vault.get().keys
    wanted = [each for name in names for each in spellings(keys, name)]
    found: dict[str, str] = {}
    for start in range(0, len(wanted), _BATCH):
        found |= _unpacked(run_id, connection.execute(_READ, {"run_id": run_id, "names": wanted[start:][:_BATCH]}))
    return found


def spellings(keys: Keys, name: str) -> list[str]:
    """The names that a record may be stored under, with the one to write first. Encryption hides a hash in a name."""
    if keys.ids == [NONE] or not (hashed := _HASHED.fullmatch(name)):
        return [name]
    return [hashed[1] + each for each in keys.spellings(hashed[2])]


def real_name(keys: Keys, stored: str) -> str:
    prefix, _, hidden = stored.partition("/")
    return f"{prefix}/{keys.reveal(hidden)}" if hidden.startswith("~") and prefix in _WITH_HASHES else stored


def _unpacked(run_id: str, rows: sa.Result[Any]) -> dict[str, str]:
    vault = current_vault.get()
    bodies = {real_name(vault.keys, row.name): row.body for row in rows}
    return {name: vault.unpack(LABEL, [run_id, name], body) for name, body in bodies.items()}


def owner(run: Any, name: str) -> str:
    """The id under which a run, a row or a claim keeps this record."""
    return run.first_id if run.position and name.startswith(transcript.PREFIXES) else run.id  # type: ignore[no-any-return]


def reader(connection: sa.Connection, run: Any) -> transcript.Read:
    def read_each(names: Collection[str]) -> dict[str, str]:
        wanted: dict[str, list[str]] = {}
        for name in names:
            wanted.setdefault(owner(run, name), []).append(name)
        return {name: body for run_id, own in wanted.items() for name, body in read(connection, run_id, own).items()}

    return read_each


def read_prefix(connection: sa.Connection, run_id: str, prefix: str) -> dict[str, str]:
    rows = connection.execute(_READ_RANGE, {"run_id": run_id, "first": prefix, "last": prefix + "\x7f"})
    return _unpacked(run_id, rows)


def row(vault: Vault, run_id: str, name: str, body: str) -> dict[str, str]:
    return {"run_id": run_id, "name": spellings(vault.keys, name)[0], "body": vault.pack(LABEL, [run_id, name], body)}


def outdated(keys: Keys, written: Collection[str], dropped: Collection[str]) -> list[str]:
    """The stored names to delete. A record that is named by its content may stay under a second name."""
    others = (spellings(keys, name)[1:] for name in written if not name.startswith(transcript.PREFIXES))
    return [each for names in (*others, *(spellings(keys, name) for name in dropped)) for each in names]


def write(connection: sa.Connection, run: Any, bodies: Mapping[str, str], drop: Collection[str] = ()) -> None:
    vault = current_vault.get()
    if rows := [row(vault, owner(run, name), name, body) for name, body in bodies.items() if name not in drop]:
        connection.execute(writing(connection.dialect.name), rows)
    if names := outdated(vault.keys, bodies, drop):
        connection.execute(sa.delete(records).where(_OF_RUN, _NAMED), {"run_id": run.id, "names": names})


@cache
def writing(dialect: str) -> sa.Executable:
    statement = insert(dialect, records)
    return statement.on_conflict_do_update(index_elements=["run_id", "name"], set_={"body": statement.excluded.body})
