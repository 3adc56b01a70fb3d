"""The HTTP API's tokens, and the browser sessions that were opened with them."""

from __future__ import annotations

import hashlib
import secrets
from collections.abc import Collection
from datetime import datetime
from enum import StrEnum
from typing import Any

import sqlalchemy as sa
from pydantic import BaseModel

from turnkeeper.errors import InvalidInput
from turnkeeper.starts import check_label
from turnkeeper.store.db.columns import now
from turnkeeper.store.db.tables import tokens


class Scope(StrEnum):
    READ = "read"
    START = "start"
    APPROVE = "approve"
    ADMIN = "admin"


class Token(BaseModel):
    id: str
    name: str
    scopes: list[Scope]
    tenant: str | None
    created_at: datetime
    expires_at: datetime | None

    def allows(self, scope: str) -> bool:
        return scope in self.scopes or Scope.ADMIN in self.scopes


_KEPT_SECONDS = 3600
"""Past its end, so that a server can still extend its link after an outage."""
_SHOWN = [tokens.c[name] for name in Token.model_fields]
_sessions = tokens.alias("sessions")


def _is_current(table: sa.FromClause) -> sa.ColumnElement[bool]:
    return table.c.expires_at.is_(None) | (table.c.expires_at > now())


_CURRENT = sa.select(*_SHOWN).where(tokens.c.issued_by.is_(None), _is_current(tokens))


def create(
    connection: sa.Connection,
    name: str,
    scopes: Collection[Scope],
    tenant: str | None = None,
    seconds: float | None = None,
) -> tuple[Token, str]:
    """Returns the token and its secret, which cannot be read again."""
    check_label("A token's name", name)
    check_label("tenant", tenant)
    if not scopes:
        raise InvalidInput(f"A token needs at least one of the scopes {', '.join(Scope)}.")
    secret = f"tk_{secrets.token_urlsafe(32)}"
    ordered = [scope for scope in Scope if scope in scopes]
    return _insert(connection, secret, seconds, name=name, scopes=ordered, tenant=tenant), secret


def find(connection: sa.Connection, secret: str) -> Token | None:
    return _first(connection, _CURRENT.where(tokens.c.digest == _digest(secret)))


def current(connection: sa.Connection) -> list[Token]:
    return [Token(**row) for row in connection.execute(_CURRENT.order_by(tokens.c.created_at)).mappings()]


def revoke(connection: sa.Connection, token_id: str) -> bool:
    """Returns whether there was such a token. Its sessions end with it."""
    doomed = (tokens.c.id == token_id) | (tokens.c.issued_by == token_id)
    return bool(connection.execute(sa.delete(tokens).where(doomed)).rowcount)


def extend(connection: sa.Connection, token_id: str, seconds: float) -> None:
    connection.execute(sa.update(tokens).where(tokens.c.id == token_id).values(expires_at=now(seconds)))


def open_session(connection: sa.Connection, token: Token, seconds: float) -> str:
    """Returns the secret for a cookie, so that the browser does not keep the token itself."""
    connection.execute(sa.delete(tokens).where(tokens.c.expires_at <= now(-_KEPT_SECONDS)))
    secret = secrets.token_urlsafe(32)
    _insert(connection, secret, seconds, name=token.name, scopes=[], tenant=token.tenant, issued_by=token.id)
    return secret


def find_by_session(connection: sa.Connection, secret: str) -> Token | None:
    """A session has no rights of its own, so one that was opened while its token was being revoked has none."""
    issuer = sa.select(_sessions.c.issued_by).where(_sessions.c.digest == _digest(secret), _is_current(_sessions))
    return _first(connection, _CURRENT.where(tokens.c.id.in_(issuer)))


def close_session(connection: sa.Connection, secret: str) -> None:
    connection.execute(sa.delete(tokens).where(tokens.c.digest == _digest(secret), tokens.c.issued_by.is_not(None)))


def _insert(connection: sa.Connection, secret: str, seconds: float | None, **values: Any) -> Token:
    values |= {"id": secrets.token_hex(6), "digest": _digest(secret), "created_at": now()}
    statement = sa.insert(tokens).values(**values, expires_at=None if seconds is None else now(seconds))
    return Token(**connection.execute(statement.returning(*_SHOWN)).mappings().one())


def _first(connection: sa.Connection, query: sa.Select[Any]) -> Token | None:
    row = connection.execute(query).mappings().first()
    return Token(**row) if row else None


def _digest(secret: str) -> str:
    """A secret is 256 random bits, so neither a salt nor a slow hash would add anything."""
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()
