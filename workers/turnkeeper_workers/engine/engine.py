"""Takes turns. There is one engine in each process that runs them."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Protocol

from turnkeeper import kinds
from turnkeeper.errors import StoreRefused, StoreUnavailable, UnreadableValue
from turnkeeper.log import warn
from turnkeeper.model import RunError, Status
from turnkeeper.store.db.database import Database
from turnkeeper.store.fleet import dispatch
from turnkeeper.store.fleet.hooks import HookCall
from turnkeeper.store.turn import turns
from turnkeeper.store.turn.claims import Claim, Ticket
from turnkeeper.store.turn.turns import Superseded
from turnkeeper_workers.engine.db_retry import retry_in_outage
from turnkeeper_workers.engine.isolation import DEATHS_BEFORE_ISOLATION, Isolation
from turnkeeper_workers.engine.lease import Lease, Leases
from turnkeeper_workers.engine.metrics import TurnMetrics
from turnkeeper_workers.engine.outcomes import Block, Fail, Interrupted, NextTurn, Outcome, Retry, name_of
from turnkeeper_workers.engine.shared_flags import SharedFlags
from turnkeeper_workers.engine.spans import Spans
from turnkeeper_workers.engine.turn import Changes, Runner, Turn

log = logging.getLogger("turnkeeper")
current_run_id: ContextVar[str | None] = ContextVar("turnkeeper_run_id", default=None)
"""For logs. It follows a turn onto the shared loop, and into its tools' threads."""


class Broker(Protocol):
    def publish(self, tickets: list[Ticket]) -> None:
        """Send tickets. Those that are lost, in an outage too, are the dispatcher's to replace."""

    def call_hook(self, call: HookCall) -> None:
        """Send the hook's task, linked to one that settles the call when it has succeeded."""

    def drop(self, queue: str) -> None:
        """Remove a queue's messages, if the broker can be reached."""

    def size(self, queue: str) -> int | None:
        """How many messages wait in a queue, or None if the broker is away."""


@dataclass
class Engine:
    worker: str
    version: str
    """Of the user's code."""
    runners: Mapping[str, Runner]
    """By kind."""
    database: Database
    leases: Leases
    flags: SharedFlags
    isolation: Isolation | None
    broker: Broker | None
    """None in a process whose messages no consumer would get."""
    wake_dispatcher: Callable[[], None]
    metrics: TurnMetrics = field(default_factory=TurnMetrics)
    route: Callable[[Ticket], Ticket] = lambda ticket: ticket
    """Says where a turn sends its own successor."""
    spans: Spans | None = None
    """None while tracing is off."""

    def take_turn(self, ticket: Ticket) -> str:
        """Move a run forward by one turn. A stale or duplicate ticket does nothing."""
        try:
            with self._claim(ticket) as turn:
                if turn is None:
                    return "skipped"
                is_suspect = kinds.of(turn.run).runs_user_code and turn.run.deaths >= DEATHS_BEFORE_ISOLATION
                alone = self.isolation if is_suspect else None
                outcome = alone.step(turn) if alone else self._step(turn)
                publish = self.broker is not None and self.flags.no_backlog and not self.flags.draining
                successor = self._commit(turn, outcome, publish) if outcome else None
        except Superseded:
            _log(logging.WARNING, ticket.run_id, "was taken over or ended meanwhile, so this turn stored nothing more")
            return "superseded"
        except StoreUnavailable:
            return "abandoned"  # Only a shutdown gives up on the database.
        except UnreadableValue as error:
            _log(logging.ERROR, ticket.run_id, f"cannot go on. {error}")
            return "abandoned"
        except StoreRefused:
            # The error's text may quote a prompt. The database's own log has it.
            _log(
                logging.ERROR, ticket.run_id, "cannot go on, as the database refuses to change it. See that one's log."
            )
            return "abandoned"
        if successor and self.broker is not None:
            self.broker.publish([self.route(successor)])
        elif not publish or turn.run.limited or isinstance(outcome, NextTurn):
            self.wake_dispatcher()
        return name_of(turn.outcome) if turn.outcome else "isolated"

    def finish_turn(self, run_id: str, epoch: int) -> None:
        """Do the turn that the parent process has claimed."""
        with self.leases.hold((run_id, epoch), locked_by_parent=True) as lease, suppress(Superseded):
            run = retry_in_outage(
                lambda: turns.held(self.database, run_id, epoch, self.worker), lambda: self.flags.overdue
            )
            if run and lease:
                with self._turn(run, lease) as turn:
                    self._commit(turn, self._step(turn), publish=False)

    def close(self) -> None:
        for runner in set(self.runners.values()):
            runner.close()
        self.leases.close()

    @contextmanager
    def _claim(self, ticket: Ticket) -> Iterator[Turn | None]:
        if self.flags.draining:
            with self.database.one_write() as connection:
                dispatch.hand_back(connection, ticket)
            yield None
            return
        with self.leases.hold((ticket.run_id, ticket.epoch + 1)) as lease:
            run = lease and self._claim_row(ticket)
            with self._turn(run, lease) if run and lease else nullcontext() as turn:
                yield turn

    def _claim_row(self, ticket: Ticket) -> Claim | None:
        try:
            return turns.claim(self.database, ticket, self.worker)
        except StoreUnavailable:
            # The claim may have been made, and only its reply lost.
            return retry_in_outage(
                lambda: (
                    turns.held(self.database, ticket.run_id, ticket.epoch + 1, self.worker)
                    or turns.claim(self.database, ticket, self.worker)
                ),
                give_up=lambda: self.flags.draining,
            )

    @contextmanager
    def _turn(self, run: Claim, lease: Lease) -> Iterator[Turn]:
        lease.claimed = True
        outer = current_run_id.set(run.id)
        try:
            with self.spans.turn(run) if self.spans else nullcontext():
                yield Turn(run, lease, self.leases, self.database, self.flags, self.version)
        finally:
            current_run_id.reset(outer)

    def _commit(self, turn: Turn, outcome: Outcome, publish: bool) -> Ticket | None:
        successor = self._commit_or_block(turn, outcome, publish)
        row = turn.run.latest.row
        if row["status"] == Status.FAILED and not kinds.of(turn.run).has_process:  # Its parent judges a command.
            log_failure(turn.run.id, row["error"]["type"])
        elif row["status"] == Status.BLOCKED:
            _log(logging.ERROR if turn.refusal else logging.WARNING, turn.run.id, f"is blocked. {_see(turn.run.id)}")
        outcome = turn.outcome or outcome
        if isinstance(outcome, Retry) and row["status"] == Status.WAITING:
            warn(f"Runs of {turn.run.name} wait, and will try again", f"They have met {outcome.error.type}.")
        ending = name_of(outcome)
        self.metrics.count_turn(turn.run, ending, turn.changes.seconds, row["usage"])
        if self.spans:
            self.spans.note_ending(ending, outcome.error.type if isinstance(outcome, Fail | Retry) else None)
        return successor

    @staticmethod
    def _commit_or_block(turn: Turn, outcome: Outcome, publish: bool) -> Ticket | None:
        """A turn that cannot be stored would otherwise be taken over, and repeated, for ever."""
        try:
            if turn.refusal is None:
                return turn.commit(outcome, publish=publish)
        except (Superseded, StoreUnavailable):
            raise
        except Exception as error:
            turn.refusal = error
        assert turn.refusal
        turn.changes = Changes()
        cause, way_out = RunError.of(turn.refusal), f"Mend the cause, then: turnkeeper resume {turn.run.id}"
        return turn.commit(Block(f"Its turn could not be stored. {cause}\n{way_out}"), publish=False)

    def _step(self, turn: Turn) -> Outcome:
        try:
            return self.runners[turn.run.kind].step(turn)
        except (Superseded, StoreUnavailable):
            raise
        except Exception as error:
            if turn.lease.stopped and not turn.run.cancel_requested:
                return Interrupted()
            return Fail(RunError.of(error))


def log_failure(run_id: str, error_type: str) -> None:
    """The error's text may quote a prompt, so only the run keeps it."""
    _log(logging.ERROR, run_id, f"failed with {error_type}. {_see(run_id)}")


def _see(run_id: str) -> str:
    return f"See: turnkeeper show {run_id}"


def _log(level: int, run_id: str, what: str) -> None:
    log.log(level, "Run %s %s", run_id, what, extra={"run_id": run_id})
