"""What the engine gives a kind of run for one turn."""

from __future__ import annotations

import time
from collections.abc import Callable, Collection
from concurrent.futures import wait
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

from turnkeeper.model import Status
from turnkeeper.store.db.database import Database
from turnkeeper.store.fleet.hooks import OCCASIONS
from turnkeeper.store.run import budgets, records, trees
from turnkeeper.store.run.transitions import LockedRun
from turnkeeper.store.turn import actions, turns
from turnkeeper.store.turn.claims import Claim, Ticket
from turnkeeper.store.turn.group_commit import Reply, is_stored
from turnkeeper.store.turn.turns import Changes, Stopping, Superseded
from turnkeeper.store.waits import inbox
from turnkeeper.store.waits.inbox import Mail
from turnkeeper_workers.engine import commit
from turnkeeper_workers.engine.db_retry import retry_in_outage
from turnkeeper_workers.engine.lease import Lease, Leases, Stop
from turnkeeper_workers.engine.outcomes import Complete, Interrupted, NextTurn, Outcome
from turnkeeper_workers.engine.shared_flags import SharedFlags

__all__ = ["OCCASIONS", "Changes", "Kind", "Mail", "Stop", "Stopping", "Superseded", "Turn", "actions"]

T = TypeVar("T")


class Kind(Protocol):
    """A state machine from a checkpoint to an outcome."""

    def step(self, turn: Turn) -> Outcome:
        """Do one turn. What is left in `turn.changes` is committed with the outcome."""

    def close(self) -> None: ...


@dataclass
class Sending:
    """A write that was begun without the turn's thread."""

    reply: Reply
    number: int
    changes: Changes
    error: Exception | None = None


class Turn:
    """A claimed run. Its methods block, outlast an outage, and belong to the turn's own thread, except as they say."""

    def __init__(
        self, run: Claim, lease: Lease, leases: Leases, database: Database, flags: SharedFlags, worker: str
    ) -> None:
        self.run = run
        self.lease = lease
        self.changes = Changes()
        self.held: Changes | None = None
        self.outcome: Outcome | None = None
        """How the commit ended the turn. That is as interrupted, if something had arrived meanwhile."""
        self.max_retries = database.settings.max_retries
        self._leases = leases
        self._database = database
        self._flags = flags
        self._worker = worker
        self._writes = run.writes
        self._children = run.children
        self._began = time.monotonic()
        self._ahead: Sending | None = None

    def read(self, names: Collection[str]) -> dict[str, str]:
        return self._retry_in_outage(lambda: records.read_at_once(self._database, self.run.id, names)) if names else {}

    def read_prefix(self, prefix: str) -> dict[str, str]:
        return self.consult(records.read_prefix, self.run.id, prefix)

    def inbox(self, after: int) -> list[Mail]:
        """What had arrived when the turn was claimed, past the number that the checkpoint says was read."""
        return self.consult(inbox.read, self.run.id, after, self.run.mail) if self.run.mail > after else []

    def late_mail(self) -> list[Mail]:
        """What has arrived since the claim. It is in the next turn's inbox too."""
        return self.consult(inbox.read, self.run.id, self.run.mail, 2**31 - 1)

    def may_spend(self) -> bool:
        """Ask before a turn that costs something. If the answer is no, end with `OverBudget`."""
        return not self.run.budgeted or self.under_lock(budgets.reserve)

    def admit_child(self) -> str | None:
        """Count a child that is about to be started, or say why there can be none."""
        refusal = trees.no_room(self.run.depth, self._children)
        self._children += refusal is None
        return refusal

    def under_lock(self, action: Callable[[LockedRun], T]) -> T:
        """For the engine's own parts. The action must be safe to repeat."""

        def attempt() -> T:
            with turns.owning(self._database, self.run) as run:
                return action(run)

        self._settle()
        return self._owning(attempt)

    def consult(self, read: Callable[..., T], *args: Any) -> T:
        """For the engine's own parts. `read` is given a connection first."""

        def attempt() -> T:
            with self._database.connect() as connection:
                return read(connection, *args)

        return self._retry_in_outage(attempt)

    def save(self, changes: Changes) -> None:
        """Store progress now. Raises `Superseded` if the run was taken over."""
        self._write(lambda number: turns.save(self._database, self.run, number, changes))

    def save_soon(self, changes: Changes) -> Sending | None:
        """Begin to store progress, from another thread while this one is idle. None means that `save` has to."""
        if self.held or (self._ahead and not is_stored(self._ahead.reply)):
            return None
        if (reply := turns.save_soon(self._database, self.run, self._writes + 1, changes)) is None:
            return None
        self._writes += 1
        self._ahead = Sending(reply, self._writes, changes)
        return self._ahead

    def hold(self, changes: Changes) -> bool:
        """Leave records and events for the commit, from another thread while this one is idle.

        If any other write comes first, or the turn does not continue, they are saved by themselves ahead of it.
        """
        self.held = self.held or changes
        return self.held is changes

    def save_held(self) -> None:
        held, self.held = self.held, None
        if held:
            self.save(held)

    def finish_saving(self, sending: Sending) -> None:
        """For a write that its reply does not show to be stored. Raises as `save` would."""
        self._settle()
        if sending.error:
            raise sending.error

    @property
    def surely_held(self) -> bool:
        return self.lease.stopped is None and self._leases.is_fresh(self.lease)

    def stopped(self) -> Stop | None:
        """Ask before an effect. Unless the turn is `surely_held`, this asks the database."""
        if not self.surely_held:
            self._retry_in_outage(lambda: self._leases.check([self.lease]))
        return self.lease.stopped

    def catch_up(self) -> None:
        """Go on from the writes that a subprocess has made under this claim."""
        run = self._retry_in_outage(lambda: turns.held(self._database, self.run.id, self.run.epoch, self._worker))
        if run is None:
            raise Superseded
        self._writes = run.writes

    def commit(self, outcome: Outcome, *, publish: bool) -> Ticket | None:
        """End the turn. With `publish`, returns the successor's ticket, which the caller has to send."""
        run, changes, self.outcome = self.run, self.changes, outcome
        changes.events.extend(self._closing_events(outcome))
        changes.seconds = time.monotonic() - self._began
        if (continues := isinstance(outcome, NextTurn)) and self.held:
            held, self.held = self.held, None
            changes.events[:0] = held.events
            changes.records |= {name: body for name, body in held.records.items() if name not in changes.drop}

        def write(number: int) -> bool:
            if continues and (sent := turns.advance_at_once(self._database, run, number, changes, publish)) is not None:
                return sent
            if isinstance(outcome, Complete) and turns.complete_at_once(
                self._database, run, number, changes, outcome.output
            ):
                return False
            with turns.writing(self._database, run, number) as locked:
                if locked is None:
                    return False
                overtaken = commit.is_overtaken(locked, run, outcome, changes)
                self.outcome = Interrupted() if overtaken else outcome
                if overtaken:
                    events = self._closing_events(self.outcome)
                    turns.apply(locked, run, Changes(usage=changes.usage, seconds=changes.seconds, events=events))
                    commit.apply(locked, run, self.outcome)
                    return False
                turns.apply(locked, run, changes)
                commit.apply(locked, run, outcome)
                is_plain = (locked.status, locked.queue, locked.limited) == (Status.QUEUED, run.queue, False)
                if sent := publish and continues and is_plain:
                    locked.set(published_at=locked.now)
                return bool(sent)

        return Ticket(run.id, run.epoch, run.name, run.step + 1, run.queue) if self._write(write) else None

    def _closing_events(self, outcome: Outcome) -> list[tuple[str, dict[str, Any]]]:
        where = {"step": self.run.step, "worker": self._worker}
        suspended = self._flags.draining and isinstance(outcome, NextTurn | Interrupted)
        finished = [] if isinstance(outcome, Interrupted) else [("turn.finished", where)]
        return finished + ([("run.suspended", where)] if suspended else [])

    def _write(self, write: Callable[[int], T]) -> T:
        self.save_held()
        self._settle()
        number = self._writes = self._writes + 1
        return self._owning(lambda: write(number))

    def _settle(self) -> None:
        """Writes are made in order, so the one that was sent ahead comes first. Its error is its sender's."""
        sending, self._ahead = self._ahead, None
        if sending and wait([sending.reply]) and not is_stored(sending.reply):
            try:
                self._owning(lambda: turns.save(self._database, self.run, sending.number, sending.changes))
            except Exception as error:
                sending.error = error

    def _owning(self, action: Callable[[], T]) -> T:
        try:
            return self._retry_in_outage(action)
        except (Superseded, Stopping) as error:
            self.lease.stop(Stop.LOST if isinstance(error, Superseded) else Stop.CANCELLED)
            raise

    def _retry_in_outage(self, action: Callable[[], T]) -> T:
        return retry_in_outage(action, give_up=lambda: self._flags.overdue)
