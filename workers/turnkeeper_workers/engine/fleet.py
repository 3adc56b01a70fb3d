"""What a turn of a command, a job or a plan can ask of the rest of the fleet."""

from __future__ import annotations

from collections.abc import Callable, Collection
from pathlib import Path

import sqlalchemy as sa

from turnkeeper import kinds, queues
from turnkeeper.model import RunInfo
from turnkeeper.store.coding import check_cache, logs, tickets
from turnkeeper.store.fleet import workers
from turnkeeper.store.run import budgets, controls, inspection, runs
from turnkeeper.store.waits import grants, inbox
from turnkeeper.store.waits.holds import Want
from turnkeeper_workers.engine.turn import Turn

__all__ = ["Fleet", "Want", "ship_log"]

_CHUNK_BYTES = 256 * 1024


class Fleet:
    def __init__(self, turn: Turn) -> None:
        self._turn = turn

    def look(self, run_ids: Collection[str]) -> dict[str, RunInfo]:
        return self._turn.consult(runs.get_all, run_ids)

    def live_below(self, having: Callable[[kinds.Kind], bool]) -> list[RunInfo]:
        rows = self._turn.consult(lambda it: runs.descendants(it, self._turn.run.id, live=True))
        return list(self.look([row.id for row in rows if having(kinds.of(row))]).values())

    def was_swept(self, run_id: str) -> bool:
        """Whether it was cancelled along with a run above it, or with its host."""
        return self._turn.consult(lambda connection: runs.exists(connection, run_id, swept=True))

    def hold(self, *wants: Want) -> str | None:
        """The first of these that is free, which the run then has. If none is, end the turn with `Wait`."""
        return self._turn.under_lock(lambda run: grants.ask(run, wants))

    def is_paused(self) -> bool:
        """If so, end the turn with `NextTurn`."""
        return self._turn.under_lock(controls.heed_pause)

    def may_launch(self, number: int) -> bool:
        return self._turn.under_lock(lambda run: budgets.reserve_attempt(run, number))

    def time_left(self) -> float | None:
        return self._turn.under_lock(budgets.time_left) if self._turn.run.budgeted else None

    def hosts_with(self, wanted: Collection[str]) -> list[str]:
        """The hosts that have a worker with all of these queues."""
        able = [
            each for each in self._turn.consult(workers.alive) if not each.draining and set(wanted) <= {*each.queues}
        ]
        return sorted({host for each in able for host in map(queues.host_of, each.queues) if host})

    def tenant(self) -> str | None:
        return self._turn.consult(inspection.tenant, self._turn.run.id)

    def cached(self, key: check_cache.Key) -> tuple[str | None, str]:
        return self._turn.consult(check_cache.find, key)

    def mail(self, *kinds: str) -> list[inbox.Mail]:
        """All of these kinds that had arrived when the turn was claimed, read or not."""
        found = self._turn.consult(inbox.of_kinds, self._turn.run.id, *kinds)
        return [mail for mail in found if mail.number <= self._turn.run.mail]

    def take_ticket(self, ticket: str, name: str, plan_id: str) -> tickets.Taken | None:
        return self._turn.under_lock(lambda run: tickets.take(run, ticket, name, plan_id))

    def pushed_for(self, ticket: str) -> list[str]:
        return self._turn.under_lock(lambda run: tickets.pushed(run, ticket))

    def ship_log(self, path: Path) -> None:
        self._turn.under_lock(lambda run: ship_log(run.connection, run.id, path, None))


def ship_log(connection: sa.Connection, run_id: str, path: Path, start: int | None) -> int:
    """Store a log's new lines, and return where the stored part ends."""
    start = logs.end(connection, run_id) if start is None else start
    while path.exists():
        with path.open("rb") as file:
            file.seek(start)
            chunk = file.read(_CHUNK_BYTES) + file.readline()
        if not (chunk := chunk[: chunk.rfind(b"\n") + 1]):
            break
        start = logs.append(connection, run_id, start, chunk)
    return start
