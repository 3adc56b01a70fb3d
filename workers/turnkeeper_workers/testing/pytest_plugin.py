"""Fixtures for an application's tests. Every pytest run imports this, so it imports the rest only when asked."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from turnkeeper import Client
    from turnkeeper_workers.testing.inline_worker import InlineWorker


@pytest.fixture
def turnkeeper_client(tmp_path_factory: pytest.TempPathFactory, monkeypatch: pytest.MonkeyPatch) -> Iterator[Client]:
    """A client of a new, empty store. During the test every other client uses that store too."""
    from turnkeeper import Client, Settings
    from turnkeeper.store.db import app_transactions
    from turnkeeper.store.db.database import Database
    from turnkeeper.store.thread import starting

    def start_at_once(_session: object, database: Database, new: Any) -> Any:
        with database.transaction() as connection:
            return starting.start(connection, new)

    home = tmp_path_factory.mktemp("turnkeeper")
    with Client(Settings(database_url=None, redis_url=None, broker_url=None, home=home)) as client:
        # An application makes its client when it is imported, with the settings of its real fleet.
        for name in ("_database", "_changes"):
            monkeypatch.setattr(Client, name, _always(name, getattr(client, name)), raising=False)
        monkeypatch.setattr(app_transactions, "create_within", start_at_once)
        yield client


@pytest.fixture
def turnkeeper_worker(turnkeeper_client: Client) -> Iterator[InlineWorker]:
    """A worker in the test's own process, on the store of `turnkeeper_client`."""
    from turnkeeper_workers.testing.inline_worker import InlineWorker

    worker = InlineWorker(turnkeeper_client._database)
    yield worker
    worker.close()


def _always(name: str, value: object) -> property:
    return property(lambda _: value, lambda client, own: vars(client).update({name: own}))
