"""Takes turns. There is one engine in each process that runs them."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Protocol

from turnkeeper.errors import StoreUnavailable
from turnkeeper.model import RunError
from turnkeeper.store import dispatch, turns
from turnkeeper.store.database import Database
from turnkeeper.store.hooks import HookCall
from turnkeeper.store.turns import Claim, Superseded, Ticket
from turnkeeper_workers.engine.isolation import DEATHS_BEFORE_ISOLATION, Isolation
from turnkeeper_workers.engine.lease import Lease, Leases
from turnkeeper_workers.engine.outcomes import Continue, Fail, Interrupted, Outcome
from turnkeeper_workers.engine.patience import patiently
from turnkeeper_workers.engine.pulse import Pulse
from turnkeeper_workers.engine.turn import Kind, Turn

log = logging.getLogger("turnkeeper")


class Broker(Protocol):
    def publish(self, tickets: list[Ticket]) -> None:
        """Send tickets. Those that are lost, in an outage too, are the dispatcher's to replace."""

    def call_hook(self, call: HookCall) -> None:
        """Send the hook's task, linked to one that settles the call when it has succeeded."""

    def size(self, queue: str) -> int | None:
        """How many messages wait in a queue, or None if the broker is away."""


@dataclass
class Engine:
    worker: str
    kinds: Mapping[str, Kind]
    database: Database
    leases: Leases
    pulse: Pulse
    isolation: Isolation | None
    broker: Broker | None
    """None in a process whose messages no consumer would get."""
    wake_dispatcher: Callable[[], None]

    def take_turn(self, ticket: Ticket) -> str:
        """Move a run forward by one turn. A stale or duplicate ticket does nothing."""
        try:
            with self._claim(ticket) as turn:
                if turn is None:
                    return "skipped"
                # Only agents run users' code in this process.
                is_suspect = turn.run.kind == "agent" and turn.run.deaths >= DEATHS_BEFORE_ISOLATION
                alone = self.isolation if is_suspect else None
                outcome = alone.step(turn) if alone else self._step(turn)
                publish = self.broker is not None and self.pulse.open_road and not self.pulse.draining
                successor = turn.commit(outcome, publish=publish) if outcome else None
        except Superseded:
            log.warning("Run %s was taken over or ended meanwhile, so this turn stored nothing more", ticket.run_id)
            return "superseded"
        except StoreUnavailable:
            return "abandoned"  # Only a shutdown gives up on the database.
        if successor and self.broker:
            self.broker.publish([successor])
        elif not publish or turn.run.limited or isinstance(outcome, Continue):
            self.wake_dispatcher()
        return type(outcome).__name__.lower() if outcome else "isolated"

    def finish_turn(self, run_id: str, epoch: int) -> None:
        """Do the turn that the parent process has claimed."""
        with self.leases.hold((run_id, epoch), locked_by_parent=True) as lease, suppress(Superseded):
            run = patiently(lambda: turns.held(self.database, run_id, epoch, self.worker), lambda: self.pulse.overdue)
            if run and lease:
                turn = self._turn(run, lease)
                turn.commit(self._step(turn), publish=False)

    def close(self) -> None:
        for kind in self.kinds.values():
            kind.close()
        self.leases.close()

    @contextmanager
    def _claim(self, ticket: Ticket) -> Iterator[Turn | None]:
        if self.pulse.draining:
            with self.database.one_write() as connection:
                dispatch.hand_back(connection, ticket)
            yield None
            return
        with self.leases.hold((ticket.run_id, ticket.epoch + 1)) as lease:
            run = lease and self._claim_row(ticket)
            yield self._turn(run, lease) if run and lease else None

    def _claim_row(self, ticket: Ticket) -> Claim | None:
        try:
            return turns.claim(self.database, ticket, self.worker)
        except StoreUnavailable:
            # The claim may have been made, and only its reply lost.
            return patiently(
                lambda: (
                    turns.held(self.database, ticket.run_id, ticket.epoch + 1, self.worker)
                    or turns.claim(self.database, ticket, self.worker)
                ),
                give_up=lambda: self.pulse.draining,
            )

    def _turn(self, run: Claim, lease: Lease) -> Turn:
        lease.claimed = True
        return Turn(run, lease, self.leases, self.database, self.pulse, self.worker)

    def _step(self, turn: Turn) -> Outcome:
        try:
            return self.kinds[turn.run.kind].step(turn)
        except (Superseded, StoreUnavailable):
            raise
        except Exception as error:
            if turn.lease.stopped and not turn.run.cancel_requested:
                return Interrupted()
            failure = RunError.of(error)
            log.error("Run %s failed outside its own code:\n%s", turn.run.id, failure.traceback)
            return Fail(failure)
