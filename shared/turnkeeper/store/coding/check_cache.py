"""Checks that have passed, by all that their result depends on."""

from __future__ import annotations

import json
from collections.abc import Mapping

import sqlalchemy as sa

from turnkeeper.encoding import digest
from turnkeeper.store.db.columns import now
from turnkeeper.store.db.dialects import insert
from turnkeeper.store.db.tables import results

Key = Mapping[str, str]
"""`check` says which check it is. Every other entry is something that can change."""


def keep(connection: sa.Connection, run_id: str, key: Key) -> None:
    body = json.dumps({"key": key, "run_id": run_id}, sort_keys=True)
    values = {"body": body, "checksum": digest(body), "at": now()}
    statement = insert(connection, results).values(id=_id(key), name=key["check"], **values)
    connection.execute(statement.on_conflict_do_update(index_elements=["id"], set_=values))


def find(connection: sa.Connection, key: Key) -> tuple[str | None, str]:
    """The run that passed, or else why there is none."""
    same = connection.execute(sa.select(results).where(results.c.id == _id(key))).first()
    latest = sa.select(results).where(results.c.name == key["check"]).order_by(results.c.at.desc()).limit(1)
    if (row := same or connection.execute(latest).first()) is None:
        return None, "there is no record of it"
    if digest(row.body) != row.checksum:
        return None, "its record is corrupt"
    record = json.loads(row.body)
    if changed := [name for name, value in key.items() if record["key"].get(name) != value]:
        return None, f"the {' and the '.join(changed)} changed"
    return record["run_id"], ""


def _id(key: Key) -> str:
    return digest(json.dumps(key, sort_keys=True))
