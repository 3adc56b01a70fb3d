"""The named JSON texts that a run keeps. The runs of a thread keep their conversation once, under the first's id."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from functools import cache
from typing import Any

import sqlalchemy as sa

from turnkeeper import transcript
from turnkeeper.store.db.database import insert
from turnkeeper.store.db.tables import records

_BATCH = 5000
_OF_RUN = records.c.run_id == sa.bindparam("run_id")
_NAMED = records.c.name.in_(sa.bindparam("names", expanding=True))
_READ = sa.select(records.c.name, records.c.body).where(_OF_RUN, _NAMED)
_READ_RANGE = sa.select(records.c.name, records.c.body).where(
    _OF_RUN, records.c.name >= sa.bindparam("first"), records.c.name <= sa.bindparam("last")
)


def read(connection: sa.Connection, run_id: str, names: Collection[str]) -> dict[str, str]:
    wanted, found = list(names), {}
    for start in range(0, len(wanted), _BATCH):
        rows = connection.execute(_READ, {"run_id": run_id, "names": wanted[start : start + _BATCH]})
        found.update({row.name: row.body for row in rows})
    return found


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


def rows(run: Any, bodies: Mapping[str, str]) -> list[dict[str, str]]:
    return [{"run_id": owner(run, name), "name": name, "body": body} for name, body in bodies.items()]


def read_prefix(connection: sa.Connection, run_id: str, prefix: str) -> dict[str, str]:
    rows = connection.execute(_READ_RANGE, {"run_id": run_id, "first": prefix, "last": prefix + "\x7f"})
    return {row.name: row.body for row in rows}


def write(connection: sa.Connection, run: Any, bodies: Mapping[str, str]) -> None:
    if bodies:
        connection.execute(_writing(connection.dialect.name), rows(run, bodies))


def drop(connection: sa.Connection, run_id: str, names: Collection[str]) -> None:
    if names:
        connection.execute(sa.delete(records).where(_OF_RUN, _NAMED), {"run_id": run_id, "names": list(names)})


@cache
def _writing(dialect: str) -> sa.Executable:
    statement = insert(dialect, records)
    return statement.on_conflict_do_update(index_elements=["run_id", "name"], set_={"body": statement.excluded.body})
