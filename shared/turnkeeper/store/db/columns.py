"""Column types and clock functions that mean the same on PostgreSQL and SQLite."""

from __future__ import annotations

import json
from contextvars import ContextVar
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

import sqlalchemy as sa
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler
from sqlalchemy.sql.functions import FunctionElement

from turnkeeper.encoding import dumps

if TYPE_CHECKING:
    from turnkeeper.store.db.vault import Vault

current_vault: ContextVar[Vault] = ContextVar("turnkeeper_vault")
"""That of the connection in use."""

Id = sa.Uuid(as_uuid=False)
# Ordered by bytes, so that the names with one prefix are one range of an index.
Name = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")


class Json(sa.TypeDecorator[Any]):
    """JSON as text. PostgreSQL's `jsonb` refuses NUL, which tool results do contain."""

    impl = sa.Text
    cache_ok = True

    def process_bind_param(self, value: Any, dialect: sa.Dialect) -> str | None:
        return None if value is None else dumps(value)

    def process_result_value(self, value: str | None, dialect: sa.Dialect) -> Any:
        return None if value is None else json.loads(value)


class Packed(str):
    """What a `Vault` has made of a value, to be stored as it is."""


class Private(Json):
    """JSON that holds users' words. It is written `Vault.packed`, and is unpacked as it is read.

    A ciphertext is bound to its row, so selecting the column also selects the row's `key`, in front of the value.
    """

    cache_ok = True

    def __init__(self, label: str, key: tuple[str, ...]) -> None:
        super().__init__()
        self.label, self.key = label, key

    def process_bind_param(self, value: Any, dialect: sa.Dialect) -> str | None:
        if value is not None and not isinstance(value, Packed) and current_vault.get().keys.first:
            raise TypeError(f"{self.label} would be stored unencrypted.")
        return value[:] if isinstance(value, Packed) else super().process_bind_param(value, dialect)

    def column_expression(self, column: Any) -> Any:
        space = sa.literal_column("' '", sa.Text)
        whole = sa.type_coerce(column, sa.Text)
        for name in reversed(self.key):
            whole = sa.cast(column.table.c[name], sa.Text) + space + whole  # type: ignore[assignment]
        return sa.type_coerce(whole, self)

    def process_result_value(self, value: str | None, dialect: sa.Dialect) -> Any:
        if value is None:
            return None
        *key, stored = value.split(" ", len(self.key))
        return json.loads(current_vault.get().unpack(self.label, key, stored))


class Digest(sa.TypeDecorator[str]):
    """A hash of users' words. With encryption, it cannot be checked against a guess."""

    impl = sa.Text
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: sa.Dialect) -> str | None:
        return value and current_vault.get().keys.hide(value)

    def process_result_value(self, value: str | None, dialect: sa.Dialect) -> str | None:
        return value and current_vault.get().keys.reveal(value)


class Moment(sa.TypeDecorator[datetime]):
    """A time in UTC: `timestamptz` on PostgreSQL, Unix seconds on SQLite."""

    impl = sa.DateTime(timezone=True)
    cache_ok = True

    def load_dialect_impl(self, dialect: sa.Dialect) -> sa.types.TypeEngine[Any]:
        return sa.Float() if dialect.name == "sqlite" else sa.DateTime(timezone=True)

    def process_bind_param(self, value: datetime | None, dialect: sa.Dialect) -> Any:
        return value.timestamp() if value and dialect.name == "sqlite" else value

    def process_result_value(self, value: Any, dialect: sa.Dialect) -> datetime | None:
        if value is None:
            return None
        return value.astimezone(UTC) if isinstance(value, datetime) else datetime.fromtimestamp(value, UTC)


class now(FunctionElement[datetime]):
    """The database's clock, moved by a number of seconds if one is given. Workers' clocks may disagree."""

    type = Moment()
    inherit_cache = True


@compiles(now, "postgresql")
def _postgresql_now(element: now, compiler: SQLCompiler, **options: Any) -> str:
    seconds = compiler.process(element.clauses, **options)
    return f"(statement_timestamp() + make_interval(secs => {seconds}))" if seconds else "statement_timestamp()"


@compiles(now, "sqlite")
def _sqlite_now(element: now, compiler: SQLCompiler, **options: Any) -> str:
    return f"((julianday('now') - 2440587.5) * 86400 + {compiler.process(element.clauses, **options) or 0})"
