"""A claimed run: what a kind of run can read and store during one turn, and the commit that ends the turn."""

from __future__ import annotations

import time
from collections.abc import Callable, Collection
from typing import Any, Protocol, TypeVar

from turnkeeper.errors import StoreRefused, TurnkeeperError
from turnkeeper.model import Status
from turnkeeper.store.db.database import Database
from turnkeeper.store.fleet.hooks import OCCASIONS
from turnkeeper.store.run import budgets, records, runs, trees
from turnkeeper.store.run.transitions import LockedRun
from turnkeeper.store.turn import actions, turns
from turnkeeper.store.turn.claims import Claim, Ticket
from turnkeeper.store.turn.group_commit import loop_is_idle
from turnkeeper.store.turn.turns import Changes, Stopping, Superseded
from turnkeeper.store.waits import inbox
from turnkeeper.store.waits.inbox import Mail
from turnkeeper_workers.engine import commit
from turnkeeper_workers.engine.db_retry import retry_in_outage
from turnkeeper_workers.engine.lease import Lease, Leases, Stop
from turnkeeper_workers.engine.outcomes import Interrupted, NextTurn, Outcome
from turnkeeper_workers.engine.shared_flags import SharedFlags

__all__ = [
    "OCCASIONS",
    "Changes",
    "Mail",
    "Runner",
    "Stop",
    "Stopping",
    "Superseded",
    "Turn",
    "actions",
    "loop_is_idle",
]

T = TypeVar("T")


class Runner(Protocol):
    """Takes the turns of one kind of run: a function from a checkpoint to an outcome."""

    def step(self, turn: Turn) -> Outcome:
        """Do one turn. What is left in `turn.changes` is committed with the outcome."""

    def close(self) -> None: ...


class Turn:
    """Its methods block, outlast an outage, and belong to the turn's own thread."""

    def __init__(
        self, run: Claim, lease: Lease, leases: Leases, database: Database, flags: SharedFlags, version: str
    ) -> None:
        self.run = run
        self.lease = lease
        self.changes = Changes()
        self.outcome: Outcome | None = None
        """How the commit ended the turn. That is as interrupted, if something had arrived meanwhile."""
        self.refusal: Exception | None = None
        """The error of a read or a write that waiting would not mend. The run blocks with it."""
        self.max_retries = database.settings.max_retries
        self._leases = leases
        self._database = database
        self._flags = flags
        self._version = version
        self._worker: str = run.latest.row["worker"]
        self._writes = run.writes
        self._children = run.children
        self._began = time.monotonic()

    def read(self, names: Collection[str]) -> dict[str, str]:
        return self.consult(lambda connection: records.reader(connection, self.run)(names)) if names else {}

    def read_prefix(self, prefix: str) -> dict[str, str]:
        return self.consult(records.read_prefix, self.run.id, prefix)

    def inbox(self, after: int) -> list[Mail]:
        """What had arrived when the turn was claimed, past the number that the checkpoint says was read."""
        return self.consult(inbox.read, self.run.id, after, self.run.mail) if self.run.mail > after else []

    def late_mail(self) -> list[Mail]:
        """What has arrived since the claim. It is in the next turn's inbox too."""
        return self.consult(inbox.read, self.run.id, self.run.mail, 2**31 - 1)

    def children_names(self) -> dict[str, str]:
        return {row.id: row.name for row in self.consult(runs.descendants, self.run.id)}

    def may_spend(self) -> bool:
        """Ask before work that costs something. If the answer is no, end with `OverBudget`."""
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

        return self._persistently(attempt)

    def consult(self, read: Callable[..., T], *args: Any) -> T:
        """For the engine's own parts. `read` is given a connection first."""

        def attempt() -> T:
            with self._database.connect() as connection:
                return read(connection, *args)

        return self._persistently(attempt)

    def save(self, changes: Changes) -> None:
        """Store progress now. Raises `Superseded` if the run was taken over."""
        self._writes += 1
        self._persistently(lambda: turns.save(self._database, self.run, self._writes, changes))

    @property
    def is_asked_to_end(self) -> bool:
        """Whether a shutdown, or a pause that the last write has seen, waits for this turn."""
        return self._flags.draining or bool(self.run.latest.row["pause_requested"])

    @property
    def surely_held(self) -> bool:
        return self.lease.stopped is None and self._leases.is_fresh(self.lease)

    def stopped(self) -> Stop | None:
        """Ask before an effect. Unless the turn is `surely_held`, this asks the database."""
        if not self.surely_held:
            self._persistently(lambda: self._leases.check([self.lease]))
        return self.lease.stopped

    def catch_up(self) -> None:
        """Go on from the writes that a subprocess has made under this claim."""
        run = self._persistently(lambda: turns.held(self._database, self.run.id, self.run.epoch, self._worker))
        if run is None:
            raise Superseded
        self._writes = run.writes

    def commit(self, outcome: Outcome, *, publish: bool) -> Ticket | None:
        """End the turn. With `publish`, returns the successor's ticket, which the caller has to send."""
        claim, seconds, self.outcome = self.run, time.monotonic() - self._began, outcome
        self.changes.seconds = seconds

        def end(run: LockedRun) -> None:
            overtaken = commit.is_overtaken(run, claim, outcome, self.changes)
            self.outcome = Interrupted() if overtaken else outcome
            turns.apply(run, claim, Changes(usage=self.changes.usage, seconds=seconds) if overtaken else self.changes)
            self._sign(run, self.outcome)
            commit.apply(run, claim, self.outcome)
            if isinstance(self.outcome, NextTurn) and (run.status, run.queue) == (Status.QUEUED, claim.queue):
                run.is_dispatched_here = True
                run.set(published_at=run.now if publish and not run.limited else None)

        self._writes += 1
        self._persistently(lambda: turns.write(self._database, claim, self._writes, end))
        if claim.latest.row["published_at"] is None:
            return None
        holder = self._worker if claim.latest.row["sessions"] else None
        return Ticket(claim.id, claim.epoch, claim.name, claim.step + 1, claim.queue, holder)

    def _sign(self, run: LockedRun, outcome: Outcome) -> None:
        where = {"step": self.run.step, "worker": self._worker, "version": self._version}
        if not isinstance(outcome, Interrupted):
            run.emit("turn.finished", **where)
        if self._flags.draining and isinstance(outcome, NextTurn | Interrupted):
            run.emit("run.suspended", **where)

    def _persistently(self, action: Callable[[], T]) -> T:
        """An error that ends the turn also stops its lease, so that no handler of the user's can go on past it."""
        try:
            return retry_in_outage(action, give_up=lambda: self._flags.overdue)
        except (Superseded, Stopping) as error:
            self.lease.stop(Stop.LOST if isinstance(error, Superseded) else Stop.CANCELLED)
            raise
        except Exception as error:
            if isinstance(error, StoreRefused) or not isinstance(error, TurnkeeperError):
                self.refusal = self.refusal or error
                self.lease.stop(Stop.REFUSED)
            raise
