"""Prunes in the background, for a worker that has the retention setting."""

from __future__ import annotations

import logging
import random
import threading

from turnkeeper.errors import TurnkeeperError
from turnkeeper.log import warn
from turnkeeper.store.db.database import Database
from turnkeeper.store.run import pruning

_LONGEST_SECONDS = 600
_REST_SECONDS = 0.1

log = logging.getLogger("turnkeeper")


class Retention:
    """Workers may prune at once: each passes over the trees that another has locked."""

    def __init__(self, database: Database, seconds: float) -> None:
        self._database, self._seconds = database, seconds
        self._closed = threading.Event()

    def start(self) -> None:
        threading.Thread(target=self._repeat, name="turnkeeper-retention", daemon=True).start()

    def close(self) -> None:
        self._closed.set()

    def _repeat(self) -> None:
        while not self._closed.wait(min(max(self._seconds / 10, 1), _LONGEST_SECONDS) * random.uniform(0.5, 1)):
            try:
                for _ in pruning.prune(self._database, self._seconds):
                    if self._closed.wait(_REST_SECONDS):
                        return
            except TurnkeeperError as error:
                warn("Pruning is delayed", error)
            except Exception:
                log.exception("Pruning failed, and will be tried again")
