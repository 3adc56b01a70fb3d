"""One attempt at a tool call, a step or a workflow's turn. It runs unless its result is stored, and stores it."""

from __future__ import annotations

import asyncio
import math
import time
from abc import ABC, abstractmethod
from collections.abc import Mapping
from concurrent.futures import Future
from contextvars import copy_context
from typing import TYPE_CHECKING, Any

from turnkeeper.errors import InvalidInput
from turnkeeper.model import RunError
from turnkeeper.transcript import change_state
from turnkeeper_workers.engine.outcomes import Block, Fail, Interrupted, Outcome
from turnkeeper_workers.engine.turn import Changes, Stop
from turnkeeper_workers.steps import context, django_orm
from turnkeeper_workers.steps.event_loops import Label
from turnkeeper_workers.steps.journal import Entry, state_changes
from turnkeeper_workers.steps.parking import most_urgent
from turnkeeper_workers.steps.scope import StepScope
from turnkeeper_workers.steps.task_tree import Branch
from turnkeeper_workers.steps.thread_pool import started_here

if TYPE_CHECKING:
    from turnkeeper_workers.steps.turn import Steps


class InDoubt(Exception):
    """Raised by `work` for an unsafe call that has ended without showing whether it took effect."""


class Call(ABC):
    noun = "tool"
    is_strict = False
    """Whether it blocks when an unnamed step of its own has other arguments than the stored one."""
    gives_way = False
    """Whether a shutdown, a pause or a budget stops it before its next step."""

    def __init__(self, steps: Steps, name: str, slot: str, *, seconds: float, unsafe: bool = False) -> None:
        self.steps, self.name, self.slot, self.seconds, self.unsafe = steps, name, slot, seconds, unsafe
        self.label = name
        """Tells it from the turn's other calls, in events."""
        self.args: Any = None
        """For an operator to see, if the call is in doubt."""
        self.deps: Any = object()
        self.steps_slot = slot
        self.caller = context.current.get()
        self.scope = StepScope(self)
        self._key = f"{steps.turn.run.id}:{steps.number}:{slot}"
        self._threads: list[Future[Any]] = []
        self._began = time.monotonic()
        self._is_storing = self._is_given_up = False

    def __str__(self) -> str:
        return f'{self.noun} "{self.name}"'

    @abstractmethod
    async def work(self) -> Entry:
        """Run the user's code, and return the fields of the call's entry."""

    def report(self, fields: Entry, seconds: float) -> Changes:
        """What to store besides the entry."""
        return Changes()

    def report_error(self, error: Exception, seconds: float) -> Changes:
        """The same for an attempt that has raised, and so has no entry."""
        return Changes()

    async def hindrance(self) -> Outcome | None:
        """What the turn has to end with, if the call may not start now."""
        return Interrupted() if await self.steps.bridge.is_stopped() else None

    def timed_out(self) -> Outcome | Entry:
        return timeout_of(str(self), self.seconds)

    def stream(self, text: str) -> None:
        raise InvalidInput(f"Only a step can stream text, and this is the {self}. Use: await step(name, function)")

    def report_usage(self, tokens: Mapping[str, int | None], usd: float | None, model: str | None) -> None:
        self.steps.meter.report(tokens, usd, model)

    @property
    def deadline(self) -> float:
        """The clock stands while the database or a step is waited for, and starts again after each step."""
        if self._is_storing or self.scope.active:
            return math.inf
        return max(self._began, self.scope.idle_since) + self.seconds

    @property
    def has_busy_threads(self) -> bool:
        return any(not thread.done() for thread in self._threads)

    async def perform(self) -> Entry:
        """The call's entry. If the call cannot end in this turn, this never returns."""
        waiter = self.caller.scope if self.caller else self.steps.calls
        with waiter.counting():
            ending = await self._attempt()
        if isinstance(ending, Outcome):
            await waiter.park(ending)
        if self.caller:
            for entry in (*self.steps.journal.state_changes_below(self.slot), ending):
                change_state(self.caller.handle.state, entry)
                change_state(self.caller._state_before, entry)
        return ending

    async def _attempt(self) -> Outcome | Entry:
        entry = self.steps.journal.get(self.slot)
        if "result" in entry:
            await asyncio.sleep(0)  # As the first time, the calls that were gathered with it begin before it ends.
            return entry
        if "starts" in entry and (ending := await self._in_doubt()):
            return ending
        if hindrance := await self.hindrance():
            return hindrance
        task = self._start()
        try:
            resting = await self._watch(task)
        except asyncio.CancelledError:
            if not (self.unsafe or self._is_storing or self.has_busy_threads):
                self.scope.is_closed |= self.caller is None or self.caller.scope.is_closed
                task.cancel()
            raise
        if task.done() and (finished := task.result()) is not None:
            return finished
        self.scope.is_closed = True
        task.cancel()
        if ending := resting or (await self._in_doubt() if self.unsafe else None):
            return ending
        if isinstance(ending := self.timed_out(), Outcome):
            return ending
        self._is_given_up = True
        return await self.store(ending)

    def _start(self) -> asyncio.Task[Entry | None]:
        journal, run = self.steps.journal, self.steps.turn.run
        self._state_before = journal.state(before=self.steps_slot)
        self.handle = context.ToolCall(
            run.id, self._key, journal.state(before=self.steps_slot), run.tenant or None, run.thread, dict(run.labels)
        )
        self._began, variables = time.monotonic(), copy_context()
        variables.run(context.current.set, self)
        variables.run(started_here.set, self._threads)
        self.root = Branch(self._execute())
        task = self.root.start(asyncio.get_running_loop(), variables)
        task.add_done_callback(lambda done: done.cancelled() or done.exception())
        task.add_done_callback(lambda done: self.scope.close(was_cancelled=done.cancelled()))
        self.steps.calls.tasks[task] = self
        task.add_done_callback(self.steps.calls.tasks.pop)
        self.steps.bridge.loop.labels[task] = Label(run.id, str(self))
        return task

    async def _watch(self, task: asyncio.Task[Any]) -> Outcome | None:
        """Until the call has ended or timed out, or has nothing left to do but wait, which gives an outcome."""
        scope = self.scope
        while not task.done() and (left := self.deadline - time.monotonic()) > 0:
            if not scope.has_parked.done():
                patience = max(min(left, self.seconds), 0.01)
                await asyncio.wait([task, scope.has_parked], timeout=patience, return_when=asyncio.FIRST_COMPLETED)
            elif not self._is_storing and (outcome := scope.at_rest()):
                return outcome
            else:
                await asyncio.wait([task], timeout=0.05 if scope.active else 0.005)
        # Its other tasks may be polling the one that waits.
        return most_urgent(scope.parked) if scope.parked and not task.done() else None

    async def _execute(self) -> Entry | None:
        """None means that an unsafe call is in doubt."""
        journal, bridge = self.steps.journal, self.steps.bridge
        if self.unsafe:
            self._is_storing = True
            await bridge.save(journal.extend(self.slot, starts=journal.get(self.slot).get("starts", 0) + 1))
            if await bridge.is_stopped() and self.steps.turn.lease.stopped is Stop.LOST:
                raise asyncio.CancelledError  # It stood still after the intent, and an operator may have decided.
            self._is_storing, self._began = False, time.monotonic()
        try:
            async with django_orm.own_connections():
                fields = await self.work()
        except InDoubt:
            return None
        except SystemExit as exit:
            raise RuntimeError(f"The {self} called sys.exit({exit.code!r})") from exit
        except Exception as error:
            self._is_storing = True
            changes = self.scope.end_with(error)
            changes.add(self.report_error(error, round(time.monotonic() - self._began, 3)))
            await self.steps.mailbox.save(changes)
            raise
        if self._is_given_up:
            return None
        self._is_storing = True
        if "result" in fields and "error" not in fields["result"]:
            fields |= state_changes(self._state_before, self.handle.state, str(self))
        return await self.store(fields)

    async def store(self, fields: Entry) -> Entry:
        steps = self.steps
        changes = steps.journal.extend(self.slot, **fields)
        changes.add(self.report(fields, round(time.monotonic() - self._began, 3)))
        changes.closes += self.scope.withdraw()
        changes.usage = steps.meter.take()
        await steps.bridge.save(changes)
        return steps.journal.get(self.slot)

    async def _in_doubt(self) -> Outcome | Entry | None:
        """Ask an operator about an unsafe call that has no result. None means that it may run once more."""
        steps, run_id = self.steps, self.steps.turn.run.id
        request_id = steps.request_id(f"unsafe {self.slot} {steps.journal.get(self.slot)['starts']}")
        details = {"tool": self.name, "args": self.args, "idempotency_key": self._key}
        match await steps.mailbox.ask({"id": request_id, "kind": "unsafe_call", **details}):
            case {"decision": "approved"}:
                return None
            case {"decision": "supplied", "result": value}:
                return await self.store({"result": {"ending": "supplied", "value": value}})
            case {"decision": "denied", "reason": reason}:
                message = reason or "The call was interrupted, and not repeated."
                return await self.store({"result": {"ending": "denied", "message": message}})
        return Block(
            f"The {self} is unsafe to repeat, and a call of it was started but has no result. "
            f"Find out whether it took effect. If so: turnkeeper supply {run_id} JSON. "
            f"If not, allow the repeat: turnkeeper approve {run_id}"
        )


def timeout_of(call: str, seconds: float) -> Fail:
    message = (
        f"The {call} did not return within {seconds:g} s, and may still be running. "
        "Raise tool_timeout if it needs longer, then `turnkeeper retry` the run."
    )
    return Fail(RunError(type="ToolTimeout", message=message))
