"""Runs the calls of one turn, each at most once and within its time limit, and stores their results."""

from __future__ import annotations

import asyncio
import itertools
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any, NoReturn

from pydantic_ai import ModelResponse, ModelRetry, RunContext, ToolCallPart

from turnkeeper.encoding import digest
from turnkeeper_workers.engine.outcomes import Block, Interrupted, Outcome, Wait
from turnkeeper_workers.engine.turn import Stop, Superseded
from turnkeeper_workers.kinds.pydantic_ai import model_errors, results, run_state
from turnkeeper_workers.steps import context
from turnkeeper_workers.steps.bridge import Bridge
from turnkeeper_workers.steps.event_loops import Label
from turnkeeper_workers.steps.journal import state_changes
from turnkeeper_workers.steps.scope import Scope, Surroundings
from turnkeeper_workers.steps.scope import scope as current_scope
from turnkeeper_workers.steps.task_tree import branch
from turnkeeper_workers.steps.thread_pool import started_here

GRACE_SECONDS = 5.0
"""How long a turn that has to end waits for work that it would rather not interrupt."""

Ending = Outcome | Callable[[], Any]
"""What the turn has to end with, or a function that returns or raises as the tool did."""


@dataclass
class Call:
    tool: str
    place: str
    """Its position in the response."""
    slot: str
    """Its journal entry. A wrapper may call a tool more than once, as one that handles approvals does."""
    key: str
    unsafe: bool
    seconds: float
    scope: Scope
    deadline: float = 0
    storing: bool = False
    """The clock does not run while the database is waited for."""
    threads: list[Future[Any]] = field(default_factory=list)

    @property
    def interruptible(self) -> bool:
        return not (self.unsafe or self.storing or any(not thread.done() for thread in self.threads))


class Calls:
    def __init__(self, around: Surroundings, bridge: Bridge, timeout: float, halt: Callable[[Outcome], None]) -> None:
        self._around = around
        self._turn, self._journal, self._mailbox = around.turn, around.journal, around.mailbox
        self._bridge = bridge
        self._timeout = timeout
        self._halt = halt
        self._slots: set[str] = set()
        self._tasks: dict[asyncio.Task[Any], Call] = {}
        self._parked: list[Outcome] = []
        self._parts: dict[str, tuple[int, ToolCallPart]] = {}
        self.number = 0
        self.run: run_state.Run | None = None
        self.active = 0
        self.ends_at_once = False
        self.idle_since = time.monotonic()

    def begin(self, run: run_state.Run, response: ModelResponse, number: int, *, ends_at_once: bool) -> None:
        """The calls from now on belong to this response, the run's `number`th.

        With `ends_at_once`, none of the user's code runs between the last call and the commit, which then stores its
        result.
        """
        self.run, self.number, self.ends_at_once = run, number, ends_at_once
        self._parts = {part.tool_call_id: (place, part) for place, part in enumerate(response.tool_calls)}
        self.idle_since = time.monotonic()

    @property
    def have_left_work(self) -> bool:
        """Whether a call, or a task or thread that one has started, is still going."""
        tasks = (*self._tasks, *(task for call in self._tasks.values() for task in call.scope.root.live))
        threads = (thread for call in self._tasks.values() for thread in call.threads)
        return not (all(task.done() for task in tasks) and all(thread.done() for thread in threads))

    def place_of(self, call_id: str | None, tool: str) -> str:
        """A call that the model did not ask for is one that a wrapper made, or the handling of a text output."""
        found = self._parts.get(call_id or "")
        return str(found[0]) if found else digest(ascii((tool, call_id)))[:8]

    async def call(
        self, ctx: RunContext[Any], tool: str, work: Callable[[], Awaitable[Any]], unsafe: bool, seconds: float | None
    ) -> Any:
        place = self.place_of(ctx.tool_call_id, tool)
        slot = next(slot for n in itertools.count() if (slot := f"{place}.{n}" if n else place) not in self._slots)
        key = f"{self._turn.run.id}:{self.number}:{slot}"
        scope = Scope(self._around, tool, self.number, slot, unsafe, ctx.deps)
        call = Call(tool, place, slot, key, unsafe, max(self._timeout, seconds + 1 if seconds else 0), scope)
        self._slots.add(slot)
        self.active += 1
        try:
            ending = await self._attempt(call, ctx, work)
        except BaseException:
            self._slots.remove(slot)  # A wrapper that tries again makes another attempt at the same call.
            raise
        finally:
            self.active -= 1
            self.idle_since = time.monotonic()
            asyncio.get_running_loop().call_soon(self._halt_if_idle)
        return await self.park(ending) if isinstance(ending, Outcome) else ending()

    async def park(self, outcome: Outcome) -> NoReturn:
        """End the turn, once the other calls have finished. An exception would reach users' hooks, and the model."""
        self._parked.append(outcome)
        asyncio.get_running_loop().call_soon(self._halt_if_idle)
        await asyncio.Future()
        raise AssertionError

    async def settle(self) -> list[str]:
        """Outwait the calls that still run, so that their results are kept. Returns the tools that it gave up on."""
        grace = float("inf")
        while running := {task: call for task, call in self._tasks.items() if not task.done()}:
            now = time.monotonic()
            if self._turn.lease.stopped:
                grace = min(grace, now + GRACE_SECONDS)
            if now >= min(grace, max(call.deadline for call in running.values())):
                self.abandon()
                return [call.tool for call in running.values()]
            await asyncio.wait(running, timeout=0.1)
        return []

    def abandon(self) -> None:
        for task in self._tasks:
            task.cancel()

    async def _attempt(self, call: Call, ctx: RunContext[Any], work: Callable[[], Awaitable[Any]]) -> Ending:
        assert self.run
        entry = self._journal.get(call.slot)
        if "result" in entry:
            run_state.replay_effects(self.run, ctx, entry.get("effects", {}))
            return lambda: results.replay(entry["result"])
        if "starts" in entry and (ending := await self._in_doubt(call, ctx)):
            return ending
        if await self._bridge.is_stopped():
            return Interrupted()

        call.deadline, scope = time.monotonic() + call.seconds, call.scope
        task = asyncio.create_task(self._execute(call, ctx, work))
        task.add_done_callback(lambda done: done.cancelled() or done.exception())
        task.add_done_callback(lambda done: scope.close(all_tasks=done.cancelled() and scope.has_waited.done()))
        self._tasks[task] = call
        self._bridge.loop.labels[task] = Label(self._turn.run.id, call.tool)
        try:
            resting = await self._watch(call, task)
        except asyncio.CancelledError:
            if call.interruptible:
                task.cancel()
            raise
        if task.done() and (ending := task.result()):
            return ending
        task.cancel()
        if resting:
            return Wait()
        in_doubt = await self._in_doubt(call, ctx) if call.unsafe else None
        return in_doubt or model_errors.tool_timeout(call.tool, call.seconds)

    @staticmethod
    async def _watch(call: Call, task: asyncio.Task[Any]) -> bool:
        """Until the call has ended or timed out, or, which gives True, has nothing left to do but wait."""
        scope = call.scope
        while not task.done() and (call.storing or time.monotonic() < call.deadline):
            if not scope.has_waited.done():
                patience = max(call.deadline - time.monotonic(), 0.1)
                await asyncio.wait([task, scope.has_waited], timeout=patience, return_when=asyncio.FIRST_COMPLETED)
            elif not call.storing and scope.is_at_rest(task):
                return True
            else:
                await asyncio.wait([task], timeout=0.005)
        return False

    async def _execute(
        self, call: Call, ctx: RunContext[Any], work: Callable[[], Awaitable[Any]]
    ) -> Callable[[], Any] | None:
        """None means that an unsafe call has timed out."""
        assert self.run
        if call.unsafe:
            call.storing, starts = True, self._journal.get(call.slot).get("starts", 0)
            await self._bridge.save(self._journal.put(call.slot, {"starts": starts + 1}))
            if await self._bridge.is_stopped() and self._turn.lease.stopped is Stop.LOST:
                raise Superseded  # It has stood still since the intent was stored, and an operator may have decided.
            call.storing, call.deadline = False, time.monotonic() + call.seconds
        before, handle = (
            self._journal.copy_state(),
            context.ToolCall(self._turn.run.id, call.key, self._journal.copy_state()),
        )
        context.current.set(handle)
        current_scope.set(call.scope)
        branch.set(call.scope.root)
        started_here.set(call.threads)
        started, what = time.monotonic(), f'The result of the tool "{call.tool}"'
        ending: Future[Any] = Future()
        with run_state.recording_effects(self.run, ctx) as effects:
            try:
                ending.set_result(await work())
                result = results.of_value(ending.result(), what)
            except results.ANSWERS as answer:
                # Pydantic AI's own `timeout` would invite the model to make the call again.
                if call.unsafe and isinstance(answer, ModelRetry) and isinstance(answer.__context__, TimeoutError):
                    return None
                ending.set_exception(answer)
                result = results.of_answer(answer, what)
            except SystemExit as exit:
                raise RuntimeError(f'The tool "{call.tool}" called sys.exit({exit.code!r})') from exit
        call.storing = True
        entry = {"result": result, **state_changes(before, handle.state, call.tool)}
        moot = [request_id for request_id in call.scope.asked if self._mailbox.is_open(request_id)]
        await self._store(call, entry | ({"effects": effects} if effects else {}), time.monotonic() - started, moot)
        return ending.result

    async def _store(self, call: Call, entry: dict[str, Any], seconds: float, moot: list[str]) -> None:
        changes = self._journal.put(call.slot, entry)
        changes.closes = moot
        data = {"turn": self.number, "call": call.place, "tool": call.tool, "ending": entry["result"]["ending"]}
        changes.events.append(("tool.finished", data | {"seconds": round(seconds, 3)}))
        if call.unsafe or moot or not (self.ends_at_once and self._is_last() and self._bridge.hold(changes)):
            await self._bridge.save(changes)

    def _is_last(self) -> bool:
        """Whether the turn has nothing else to wait for."""
        assert self.run
        is_alone = self.active == 1 and not run_state.has_work_in_flight(self.run)
        return is_alone and all("result" in self._journal.get(str(place)) for place, _ in self._parts.values())

    async def _in_doubt(self, call: Call, ctx: RunContext[Any]) -> Ending | None:
        """Ask an operator about an unsafe call that has no result. None means that it may run once more."""
        found, run_id = self._parts.get(ctx.tool_call_id or ""), self._turn.run.id
        request_id = self._mailbox.request_id(
            self.number, f"unsafe {call.slot} {self._journal.get(call.slot)['starts']}"
        )
        details = {"tool": call.tool, "args": found and found[1].args_as_dict(), "idempotency_key": call.key}
        match await self._mailbox.ask({"id": request_id, "kind": "unsafe_call", **details}):
            case {"decision": "approved"}:
                return None
            case {"decision": "supplied", "result": value}:
                result = {"ending": "supplied", "value": value}
            case {"decision": "denied", "reason": reason}:
                result = {"ending": "denied", "message": reason or "The call was interrupted, and not repeated."}
            case _:
                return Block(
                    f'The tool "{call.tool}" is unsafe to repeat, and a call of it was started but has no result. '
                    f"Find out whether it took effect. If so: turnkeeper supply {run_id} JSON. "
                    f"If not, allow the repeat: turnkeeper approve {run_id}"
                )
        await self._store(call, {"result": result}, 0, [])
        return lambda: results.replay(result)

    def _halt_if_idle(self) -> None:
        if self._parked and not self.active:
            self._halt(min(self._parked, key=lambda outcome: (isinstance(outcome, Wait), isinstance(outcome, Block))))
