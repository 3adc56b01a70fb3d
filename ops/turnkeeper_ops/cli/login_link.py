"""The admin's token that `serve` prints. It has to be renewed, so it ends with its server, however that ends."""

from __future__ import annotations

import os
import threading
import time
from contextlib import suppress

from turnkeeper import TurnkeeperError
from turnkeeper.store.db.database import Database
from turnkeeper.store.fleet import tokens
from turnkeeper.store.fleet.tokens import Scope

_LIFE_SECONDS = 24 * 3600


class LoginLink:
    def __init__(self, database: Database) -> None:
        self._database, self._closed = database, threading.Event()
        self._seconds = database.settings.lease_seconds
        with database.transaction() as connection:
            name = os.environ.get("USER") or "operator"
            self._token, self.secret = tokens.create(connection, name, [Scope.ADMIN], seconds=3 * self._seconds)
        threading.Thread(target=self._renew, name="turnkeeper-link", daemon=True).start()

    def withdraw(self) -> None:
        self._closed.set()
        with suppress(TurnkeeperError), self._database.transaction() as connection:
            tokens.revoke(connection, self._token.id)

    def _renew(self) -> None:
        end = time.time() + _LIFE_SECONDS
        while not self._closed.wait(self._seconds / 4) and time.time() < end:
            with suppress(TurnkeeperError), self._database.one_write() as connection:
                tokens.extend(connection, self._token.id, 3 * self._seconds)
