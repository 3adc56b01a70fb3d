"""Creates, checks and upgrades the schema. Revisions are numbered, so a later one can be recognised."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import sqlalchemy as sa

from turnkeeper.errors import SchemaMismatch

if TYPE_CHECKING:
    from turnkeeper.store.db.database import Database

HEAD = 10
VERSION_TABLE = "turnkeeper_version"
_ADVISORY_LOCK = 0x7475726E6B_01


def revision(connection: sa.Connection) -> int:
    """The schema's revision, which is 0 in a fresh database."""
    if not sa.inspect(connection).has_table(VERSION_TABLE):
        return 0
    return int(connection.exec_driver_sql(f"SELECT version_num FROM {VERSION_TABLE}").scalar() or 0)


def check(database: Database) -> None:
    """Set up a fresh database. A fleet's is upgraded only by `migrate`, at a time that its operator picks."""
    with database.unchecked() as connection:
        found = revision(connection)
    _refuse_newer(database, found)
    if 0 < found < HEAD and not database.embedded:
        raise SchemaMismatch(
            f"The database at {database} has schema {found}, and this Turnkeeper needs {HEAD}. Run: turnkeeper migrate"
        )
    if found < HEAD:
        migrate(database)


def migrate(database: Database, to: int = HEAD) -> int:
    """Upgrade in one transaction, and return the revision that was found."""
    from alembic import command
    from alembic.config import Config

    with _alone(database) as connection:
        found = revision(connection)
        _refuse_newer(database, found)
        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", str(Path(__file__).parents[2] / "migrations").replace("%", "%%"))
        command.upgrade(config, f"{to:04}")
    return found


@contextmanager
def _alone(database: Database) -> Iterator[sa.Connection]:
    """A transaction that other migrating processes wait for."""
    if database.embedded:
        from filelock import FileLock

        # Changing the journal mode fails at once, without waiting, if another process does the same.
        with FileLock(database.settings.home / "migrate.lock"), database.unchecked() as connection, connection.begin():
            connection.exec_driver_sql("PRAGMA journal_mode = WAL")
            connection.exec_driver_sql("BEGIN IMMEDIATE")
            yield connection
    else:
        with database.unchecked() as connection, connection.begin():
            connection.exec_driver_sql("BEGIN")
            connection.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = '2min'")
            connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({_ADVISORY_LOCK})")
            yield connection


def _refuse_newer(database: Database, found: int) -> None:
    if found > HEAD:
        raise SchemaMismatch(
            f"The database at {database} has schema {found}, which is newer than this Turnkeeper's {HEAD}. "
            "Upgrade Turnkeeper here. Nothing was changed."
        )
