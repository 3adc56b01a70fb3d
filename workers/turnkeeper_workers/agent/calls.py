"""Runs the calls of one turn: each at most once, within its time limit, and stored as it returns."""

from __future__ import annotations

import asyncio
import time
from collections import Counter
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any, NoReturn

from pydantic_ai import ModelResponse, RunContext, ToolCallPart

from turnkeeper.redaction import excerpt
from turnkeeper_workers.agent import context, failures, internals, results
from turnkeeper_workers.agent.journal import Journal, state_changes
from turnkeeper_workers.engine.bridge import Bridge
from turnkeeper_workers.engine.loops import Label
from turnkeeper_workers.engine.outcomes import Block, Interrupted, Outcome
from turnkeeper_workers.engine.threads import started_here
from turnkeeper_workers.engine.turn import Mail, Turn

GRACE_SECONDS = 5.0
"""How long a stopped turn waits for calls that cannot be interrupted."""


@dataclass
class Call:
    tool: str
    place: str
    """Its position in the response."""
    slot: str
    """Its journal entry. A wrapper may call a tool again, as one that handles approvals does."""
    arguments: str
    unsafe: bool
    seconds: float
    deadline: float = 0
    storing: bool = False
    """The clock does not run while the database is waited for."""
    threads: list[Future[Any]] = field(default_factory=list)

    @property
    def interruptible(self) -> bool:
        return not (self.unsafe or self.storing or any(not thread.done() for thread in self.threads))


class Calls:
    def __init__(
        self,
        turn: Turn,
        bridge: Bridge,
        journal: Journal,
        mail: list[Mail],
        timeout: float,
        halt: Callable[[Outcome], None],
    ) -> None:
        self._turn = turn
        self._bridge = bridge
        self._journal = journal
        self._answers = {each.data["request"]: each.data for each in mail if each.kind == "answer"}
        self._timeout = timeout
        self._halt = halt
        self._finished: Counter[str] = Counter()
        self._tasks: dict[asyncio.Task[Any], Call] = {}
        self._parked: list[Outcome] = []
        self._parts: dict[str, tuple[int, ToolCallPart]] = {}
        self._number = 0
        self.run: internals.Run | None = None
        self.active = 0
        self.idle_since = time.monotonic()

    def begin(self, run: internals.Run, response: ModelResponse, number: int) -> None:
        """The calls from now on belong to this response, the run's `number`th."""
        self.run, self._number = run, number
        self._parts = {part.tool_call_id: (place, part) for place, part in enumerate(response.tool_calls)}
        self.idle_since = time.monotonic()

    async def call(
        self, ctx: RunContext[Any], tool: str, work: Callable[[], Awaitable[Any]], unsafe: bool, seconds: float | None
    ) -> Any:
        call = self._describe(ctx, tool, unsafe, max(self._timeout, seconds + 1 if seconds else 0))
        self.active += 1
        try:
            ending = await self._attempt(call, ctx, work)
            if isinstance(ending, Outcome):
                self._parked.append(ending)
        finally:
            self.active -= 1
            self.idle_since = time.monotonic()
            if self._parked:
                asyncio.get_running_loop().call_soon(self._halt_if_idle)
        if isinstance(ending, Outcome):
            await _forever()
        self._finished[call.place] += 1
        return ending()

    async def settle(self) -> list[str]:
        """Outwait the calls that still run, so that their results are kept. Returns the tools that it gave up on."""
        grace = float("inf")
        while running := {task: call for task, call in self._tasks.items() if not task.done()}:
            now = time.monotonic()
            if self._turn.lease.stopped:
                grace = min(grace, now + GRACE_SECONDS)
            if now >= min(grace, max(call.deadline for call in running.values())):
                for task in running:
                    task.cancel()
                return [call.tool for call in running.values()]
            await asyncio.wait(running, timeout=0.1)
        return []

    def _describe(self, ctx: RunContext[Any], tool: str, unsafe: bool, seconds: float) -> Call:
        found = self._parts.get(ctx.tool_call_id or "")
        # A call that the model did not ask for is one that a wrapper made, or the handling of a text output.
        place = str(found[0]) if found else f"{tool}:{ctx.tool_call_id or ''}".encode("unicode_escape").decode()[:200]
        arguments = found[1].args_as_json_str() if found and unsafe else ""
        return Call(tool, place, f"{place}.{self._finished[place]}", arguments, unsafe, seconds)

    async def _attempt(
        self, call: Call, ctx: RunContext[Any], work: Callable[[], Awaitable[Any]]
    ) -> Outcome | Callable[[], Any]:
        """Either what the turn has to end with, or a function that returns or raises as the tool did."""
        assert self.run
        entry = self._journal.get(call.slot)
        if "result" in entry:
            internals.replay_effects(self.run, ctx, entry.get("effects", {}))
            return lambda: results.replay(entry["result"])
        if starts := entry.get("starts", 0):
            answer = self._answers.get(self._request_id(call, starts))
            if answer is None:
                return self._in_doubt(call, starts)
            if answer["decision"] == "result":
                await self._store(call, {"result": {"ending": "supplied", "value": answer["result"]}}, 0)
                return lambda: answer["result"]
        if not self._turn.surely_held:
            await self._bridge.errand(self._turn.confirm)
        if self._turn.lease.stopped:
            return Interrupted()

        call.deadline = time.monotonic() + call.seconds
        task = asyncio.create_task(self._execute(call, ctx, work, starts))
        task.add_done_callback(lambda done: done.cancelled() or done.exception())
        self._tasks[task] = call
        self._bridge.loop.labels[task] = Label(self._turn.run.id, call.tool)
        try:
            while not task.done() and (call.storing or time.monotonic() < call.deadline):
                await asyncio.wait([task], timeout=max(call.deadline - time.monotonic(), 0.1))
        except asyncio.CancelledError:
            if call.interruptible:
                task.cancel()
            raise
        if task.done():
            return task.result()
        task.cancel()
        return self._in_doubt(call, starts + 1) if call.unsafe else failures.tool_timeout(call.tool, call.seconds)

    async def _execute(
        self, call: Call, ctx: RunContext[Any], work: Callable[[], Awaitable[Any]], starts: int
    ) -> Callable[[], Any]:
        assert self.run
        if call.unsafe:
            call.storing = True
            await self._bridge.errand(self._turn.save, self._journal.put(call.slot, {"starts": starts + 1}))
            call.storing, call.deadline = False, time.monotonic() + call.seconds
        run_id, before = self._turn.run.id, self._journal.copy_state()
        handle = context.ToolCall(run_id, f"{run_id}:{self._number}:{call.place}", self._journal.copy_state())
        context.current.set(handle)
        started_here.set(call.threads)
        started, what = time.monotonic(), f'The result of the tool "{call.tool}"'
        ending: Future[Any] = Future()
        with internals.recording_effects(self.run, ctx) as effects:
            try:
                ending.set_result(await work())
                result = results.of_value(ending.result(), what)
            except results.ANSWERS as answer:
                ending.set_exception(answer)
                result = results.of_answer(answer, what)
            except SystemExit as exit:
                raise RuntimeError(f'The tool "{call.tool}" called sys.exit({exit.code!r})') from exit
        call.storing = True
        entry = {"result": result, **state_changes(before, handle.state, call.tool)}
        await self._store(call, entry | ({"effects": effects} if effects else {}), time.monotonic() - started)
        return ending.result

    async def _store(self, call: Call, entry: dict[str, Any], seconds: float) -> None:
        changes = self._journal.put(call.slot, entry)
        data = {"turn": self._number, "call": call.place, "tool": call.tool, "ending": entry["result"]["ending"]}
        changes.events.append(("tool.finished", data | {"seconds": round(seconds, 3)}))
        await self._bridge.errand(self._turn.save, changes)

    def _request_id(self, call: Call, starts: int) -> str:
        return f"{self._number}.{call.slot}.{starts}"

    def _in_doubt(self, call: Call, starts: int) -> Block:
        request = {
            "id": self._request_id(call, starts),
            "kind": "unsafe_call",
            "tool": call.tool,
            "args": excerpt(call.arguments, 2000),
            "idempotency_key": f"{self._turn.run.id}:{self._number}:{call.place}",
        }
        reason = (
            f'The tool "{call.tool}" is unsafe to repeat, and a call of it was started but has no stored result. '
            f"Find out whether it took effect. If so: turnkeeper resume {self._turn.run.id} --result JSON. "
            f"If not: turnkeeper resume {self._turn.run.id} --repeat"
        )
        return Block(reason, [request])

    def _halt_if_idle(self) -> None:
        """The turn ends for a parked call only when the calls beside it have finished."""
        if self.active:
            return
        blocks = [outcome for outcome in self._parked if isinstance(outcome, Block)]
        others = [outcome for outcome in self._parked if not isinstance(outcome, Block)]
        self._halt(others[0] if others else Block(blocks[0].reason, [one for each in blocks for one in each.requests]))


async def _forever() -> NoReturn:
    """Until the turn is halted. An exception would reach users' hooks, which might answer the model with it."""
    await asyncio.Future()
    raise AssertionError
