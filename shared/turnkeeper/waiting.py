"""What the two clients share of waiting for a run: when to look, and what a look means."""

from __future__ import annotations

import time
from typing import Any

from turnkeeper.encoding import typed
from turnkeeper.errors import ResultTimeout, RunBlocked, RunCancelled, RunFailed, RunNotFound, StoreUnavailable
from turnkeeper.model import Event, RunInfo, Status
from turnkeeper.starts import parse_id
from turnkeeper.store.db.columns import current_vault
from turnkeeper.store.db.database import Database
from turnkeeper.store.run import events, runs

LOOK_AGAIN_SECONDS = 5.0
"""How long a waiter trusts notifications alone. A pooler in transaction mode delivers none."""
_NO_RESULT = {Status.FAILED: RunFailed, Status.CANCELLED: RunCancelled, Status.BLOCKED: RunBlocked}
_OVER = (Status.COMPLETED, *_NO_RESULT)


class Wait:
    """Waits for a run to end or block. An outage after the first look only delays the answer."""

    def __init__(self, database: Database, run_id: str, timeout: float | None) -> None:
        self.run_id = parse_id(run_id)
        self._database = database
        self._deadline = float("inf") if timeout is None else time.monotonic() + timeout
        self._seen: RunInfo | None = None

    def look(self) -> RunInfo | None:
        """The run, once the wait is over."""
        is_last = time.monotonic() >= self._deadline
        try:
            with self._database.connect() as connection:
                self._seen = runs.get(connection, self.run_id, explained=is_last)
                if self._seen.status in _OVER and self._seen.children and not is_last:
                    self._seen = runs.get(connection, self.run_id)
        except StoreUnavailable:
            if self._seen is None:
                raise
        return self._seen if is_last or self._seen.status in _OVER else None

    @property
    def patience(self) -> float:
        return max(0.0, min(LOOK_AGAIN_SECONDS, self._deadline - time.monotonic()))


class Reader:
    """Reads a run's events a page at a time."""

    def __init__(self, database: Database, run_id: str, after: int, follow: bool) -> None:
        self.run_id = parse_id(run_id)
        self.after = min(max(after, 0), 2**31)
        self.done = False
        self.has_caught_up = False
        """It is time to wait."""
        self._database = database
        self._follow = follow
        self._outlasts_outages = False

    def page(self) -> list[Event]:
        """The next events. For a follower, an outage after the first page only delays them."""
        try:
            tail = self._read()
            if self._follow and not tail.is_watched:
                with self._database.one_write() as connection:
                    runs.watch(connection, self.run_id)
                tail = self._read()  # Nobody was told of what came in between.
        except StoreUnavailable:
            if not self._outlasts_outages:
                raise
            self.has_caught_up = True
            return []
        self._outlasts_outages = self._follow
        return self.take(tail)

    def take(self, tail: events.Tail) -> list[Event]:
        """In the place of `page`, when the feed has read it."""
        self.after = tail.events[-1].seq if tail.events else self.after
        self.has_caught_up = self.after >= tail.last
        self.done = self.after >= tail.last and (tail.status.ended or not self._follow)
        return tail.events

    def _read(self) -> events.Tail:
        with self._database.connect() as connection:
            [tail] = events.tails(connection, current_vault.get(), [(self.run_id, self.after)])
        if tail is None:
            raise RunNotFound(f"There is no run {self.run_id}.")
        return tail


def output_of(run: RunInfo, output_type: Any) -> Any:
    if run.status != Status.COMPLETED:
        raise _NO_RESULT.get(run.status, ResultTimeout)(run)
    return run.output if output_type is Any else typed(output_type, run.output)
