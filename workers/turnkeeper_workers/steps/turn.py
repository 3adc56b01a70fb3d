"""One turn of an agent or a workflow: what its steps share, its checkpoint, and the time limits around it."""

from __future__ import annotations

import asyncio
import json
import time
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Protocol

from turnkeeper import transcript
from turnkeeper.earlier import Earlier
from turnkeeper.encoding import dumps, plain
from turnkeeper.model import RunError
from turnkeeper_workers.engine.outcomes import Complete, Fail, Interrupted, NextTurn, Outcome, OverBudget, Retry
from turnkeeper_workers.engine.turn import Changes, Stop, Turn
from turnkeeper_workers.steps import django_orm, errors
from turnkeeper_workers.steps.bridge import Bridge
from turnkeeper_workers.steps.calls import timeout_of
from turnkeeper_workers.steps.children import ChildFailed
from turnkeeper_workers.steps.failures import Failure
from turnkeeper_workers.steps.journal import Journal
from turnkeeper_workers.steps.mailbox import Mailbox
from turnkeeper_workers.steps.parking import GRACE_SECONDS, TurnCalls
from turnkeeper_workers.steps.recording import Recording
from turnkeeper_workers.steps.run_resources import RunResources
from turnkeeper_workers.steps.streaming import Draft
from turnkeeper_workers.steps.usage import Meter


@dataclass(frozen=True)
class Limits:
    max_turns: int
    max_retries: int
    model_timeout: float
    tool_timeout: float
    answer_timeout: float | None
    unsafe_tools: frozenset[str] = frozenset()


class Registry(Protocol):
    """What children need to know of the objects that users register."""

    def name_of(self, agent: object) -> str: ...

    def output_of(self, agent: object, output: Any) -> Any: ...


class AdapterTurn(Protocol):
    """How a framework does one turn with steps."""

    async def play(self) -> Outcome:
        """It is cancelled when the turn is parked or stopped."""

    def outcome_of(self, error: BaseException) -> Outcome:
        """For an error that `play` has raised."""

    def finish(self, outcome: Outcome) -> None:
        """Note what the commit is to store, once no call runs any more."""


async def _play(adapter: AdapterTurn) -> Outcome:
    async with django_orm.own_connections():
        return await adapter.play()


class Steps:
    def __init__(
        self,
        turn: Turn,
        bridge: Bridge,
        resources: RunResources,
        given: dict[str, Any],
        earlier: Earlier,
        checkpoint: dict[str, Any],
        limits: Limits,
        registry: Registry,
        recording: Recording | None,
        is_resumed: bool,
    ) -> None:
        """`given` is what the run was started with. The journal is read only if the turn `is_resumed`."""
        self.turn, self.bridge, self.given, self.checkpoint, self.limits = turn, bridge, given, checkpoint, limits
        self.resources, self.registry, self.recording = resources, registry, recording
        self.earlier = earlier
        self.first_state = checkpoint.get("state", {}) if checkpoint else given.get("state", earlier.state)
        """The tools' state as the turn found it, or its record's name."""
        self.journal = Journal(turn, self.first_state, is_resumed=is_resumed)
        self.mailbox = Mailbox(turn, bridge, checkpoint, self.journal.values("message"))
        self.meter = Meter(turn.run.usage)
        self.calls = TurnCalls(turn.lease, self._halt)
        self.drafts: set[Draft] = set()
        self.changes = Changes()
        """What the adapter has yet to store."""
        self.number = turn.run.turns
        """Of the turn that calls belong to. The adapter raises it."""
        self.awaits_model = False
        self.has_failed_in_a_request = False
        self.child_failed = ChildFailed
        self.final_failures: list[Failure] = []
        self.halted: Outcome | None = None
        self._task: asyncio.Task[Outcome] | None = None
        self._started_at = time.monotonic()
        self._halted_at: float | None = None

    def request_id(self, place: str) -> str:
        return self.mailbox.request_id(self.number, place)

    def history_before(self) -> list[transcript.Message]:
        """The conversation that the run goes on from, without the messages that have had no answer."""
        given = json.loads(self.turn.read(["history"])["history"]) if self.given.get("history") else []
        return transcript.with_all_results(self.earlier.history(self.turn.read)) + given

    def stored_before(self, format: str) -> dict[str, Any]:
        """A checkpoint's fields for as much of that as is stored in this format. Numbers go on in any case."""
        stored = self.earlier.stored
        is_usable = stored.get("format") == format and "history" in stored
        return stored if is_usable else {"history": [], "next_message": stored.get("next_message", 0)}

    async def hindrance(self) -> Outcome | None:
        """What the turn has to end with, if the run may not begin another."""
        if self.turn.run.turns >= self.limits.max_turns:
            message = (
                f"The run has taken its {self.limits.max_turns} turns without an answer. If the limit is the worker's, "
                "raise max_turns there and retry the run. A limit that can be raised for one run is a budget of turns."
            )
            return Fail(RunError(type="TurnLimitExceeded", message=message))
        if self.turn.run.budgeted and not await self.bridge.errand(self.turn.may_spend):
            return OverBudget()
        return Interrupted() if await self.bridge.is_stopped() else None

    def note_checkpoint(self, fields: dict[str, Any]) -> None:
        """`fields` are the adapter's own."""
        self.checkpoint = fields | self.journal.store_state(self.changes.records) | self.mailbox.store()
        self.changes.checkpoint, self.changes.turns = self.checkpoint, self.number

    def note_end_of_turn(self, fields: dict[str, Any]) -> None:
        self.note_checkpoint(fields)
        self.changes.records[transcript.turn_name(self.number)] = dumps(transcript.for_a_fork(self.checkpoint))
        self.changes.drop = self.journal.names()

    async def save(self) -> None:
        await self.bridge.save(self._take_changes())

    def run(self, adapter: AdapterTurn) -> Outcome:
        """From the turn's own thread."""
        self.turn.lease.on_stop = lambda: self._halt_soon(Interrupted())
        return self.bridge.run(self._supervise(adapter), self._give_up)

    async def _supervise(self, adapter: AdapterTurn) -> Outcome:
        task = self._task = asyncio.create_task(_play(adapter))
        if self.turn.lease.stopped:
            self._halt(Interrupted())
        try:
            await asyncio.wait([task])
            self._halted_at = None
            abandoned = await self.calls.settle()
        except asyncio.CancelledError:
            task.cancel()
            self.calls.abandon()
            raise
        try:
            outcome = task.result()
            # A hook of the user's may have turned the halt into a result.
            outcome = self.halted if self.halted and isinstance(outcome, NextTurn | Complete) else outcome
        except BaseException as error:
            outcome = self.halted or (Interrupted() if self.turn.lease.stopped else self._outcome_of(error, adapter))
        self.changes.events += [("tool.abandoned", {"turn": self.number, "tool": name}) for name in abandoned]
        try:
            adapter.finish(outcome)
            if self.turn.lease.stopped is Stop.CANCELLED and isinstance(outcome, Interrupted):
                self._keep_cut_off_text()
        except Exception as error:
            outcome, self.changes = Fail(RunError.of(error)), Changes()
        self.turn.changes = self._take_changes()
        return outcome

    def _keep_cut_off_text(self) -> None:
        """Readers have seen it. It is shown in the transcript, and dropped if the run is retried."""
        checkpoint, drafts = self.changes.checkpoint or self.checkpoint, [it for it in self.drafts if it.is_a_response]
        if drafts and "history" in checkpoint:
            for draft in drafts:
                self.changes.add(draft.cut_off())
            parts = [{"part_kind": "text", "content": draft.text} for draft in drafts]
            cut_off = {"kind": "response", "parts": parts, "state": "interrupted", "timestamp": datetime.now(UTC)}
            self.changes.checkpoint, self.changes.drafting = checkpoint | {"interrupted": plain(cut_off, "It")}, True

    def _outcome_of(self, error: BaseException, adapter: AdapterTurn) -> Outcome:
        outcome, causes = adapter.outcome_of(error), errors.causes(error)
        final = next((it for it in self.final_failures if any(it.error is cause for cause in causes)), None)
        if final and isinstance(outcome, Retry | Fail):
            return Fail(outcome.error.model_copy(update={"message": f"{outcome.error.message}\n{final.explanation}"}))
        return outcome

    def _take_changes(self) -> Changes:
        changes, self.changes = self.changes, Changes()
        changes.usage = self.meter.take()
        return changes

    def _halt(self, outcome: Outcome) -> None:
        if self._task and not self._task.done() and self.halted is None:
            self.halted, self._halted_at = outcome, time.monotonic()
            self._task.cancel()

    def _halt_soon(self, outcome: Outcome) -> None:
        self.bridge.loop.loop.call_soon_threadsafe(self._halt, outcome)

    def _give_up(self) -> Outcome | None:
        """Keeps the time limits from the turn's own thread, which goes on when the loop does not."""
        now, limits = time.monotonic(), self.limits
        if blockage := self.bridge.loop.blockage:
            if self.turn.lease.stopped:
                return Interrupted()
            if now - blockage.since < limits.tool_timeout:
                return None
            if blockage.label and blockage.label.run_id == self.turn.run.id:
                return timeout_of(blockage.label.call, limits.tool_timeout)
            message = f"Code at {blockage.where} has blocked the event loop past the time limit. Restart that worker."
            return Retry(RunError(type="LoopBlocked", message=message), limits.max_retries)
        if (halted_at := self._halted_at) and now - halted_at > GRACE_SECONDS:
            return self.halted  # Something has swallowed the cancellation.
        if self.awaits_model:
            if now - self._started_at > limits.model_timeout:
                message = f"The model did not answer within {limits.model_timeout:g} s. Raise model_timeout for longer."
                self._halt_soon(Retry(RunError(type="ModelTimeout", message=message), limits.max_retries))
        elif not self.calls.active and now - max(self.calls.idle_since, self.bridge.quiet_since) > limits.tool_timeout:
            self._halt_soon(timeout_of("hook or validator around the calls", limits.tool_timeout))
        return None
