"""Lets the store's statements run on a connection of Django's, inside its transaction."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any

import sqlalchemy as sa

from turnkeeper.errors import InvalidInput

_DIALECTS: dict[str, tuple[str, dict[str, Any]]] = {
    "postgresql": ("postgresql+psycopg://", {"use_native_hstore": False}),
    "sqlite": ("sqlite://", {}),
}
_lender: ContextVar[Any] = ContextVar("turnkeeper_django_connection")


class _Borrowed:
    """The driver's connection. Setting it up, ending its transaction and closing it stay Django's."""

    def __init__(self) -> None:
        self._connection = _lender.get().connection

    def __getattr__(self, name: str) -> Any:
        return getattr(self._connection, name)

    def _leave_to_django(self, *_: Any, **__: Any) -> None:
        pass

    commit = rollback = close = add_notice_handler = create_function = _leave_to_django


@contextmanager
def borrowed(theirs: Any) -> Iterator[sa.Connection]:
    from django.db import transaction

    if theirs.vendor not in _DIALECTS:
        raise InvalidInput(
            f"Turnkeeper's database is PostgreSQL, and this one is {theirs.vendor}. Leave `session` out."
        )
    theirs.validate_no_broken_transaction()
    with transaction.atomic(using=theirs.alias):
        token = _lender.set(theirs)
        try:
            with _engine(theirs.vendor, theirs.alias, str(theirs.settings_dict["NAME"])).connect() as connection:
                yield connection
        finally:
            _lender.reset(token)


@cache
def _engine(vendor: str, *_which: str) -> sa.Engine:
    """One for each database, since an engine stands for its database where that is checked."""
    url, options = _DIALECTS[vendor]
    return sa.create_engine(url, creator=_Borrowed, poolclass=sa.NullPool, hide_parameters=True, **options)
