"""The calls of one response, each made as a step, and the requests to people that they lead to."""

from __future__ import annotations

import asyncio
import itertools
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import Future
from typing import Any

from pydantic_ai import (
    ApprovalRequired,
    DeferredToolRequests,
    DeferredToolResults,
    ModelResponse,
    ModelRetry,
    RunContext,
    ToolApproved,
    ToolCallPart,
    ToolDenied,
)
from pydantic_ai.exceptions import ToolFailed

from turnkeeper.encoding import digest
from turnkeeper_workers.engine.outcomes import Block, Wait
from turnkeeper_workers.engine.turn import Changes
from turnkeeper_workers.kinds.pydantic_ai import results, run_state
from turnkeeper_workers.steps import approvals
from turnkeeper_workers.steps.calls import Call, InDoubt
from turnkeeper_workers.steps.children import ChildFailed
from turnkeeper_workers.steps.journal import Entry
from turnkeeper_workers.steps.turn import Steps

Work = Callable[[], Awaitable[Any]]


class _ChildFailed(ChildFailed, ToolFailed):
    """The model is told of one that the tool does not catch."""


class Tools:
    def __init__(self, steps: Steps, run: run_state.Run, response: ModelResponse) -> None:
        self.run = run
        self._steps = steps
        self._parts = {part.tool_call_id: (str(place), part) for place, part in enumerate(response.tool_calls)}
        self._slots: set[str] = set()
        self._begun = [part.tool_name for place, part in self._parts.values() if self._has_begun(place)]
        steps.child_failed = _ChildFailed

    def missing_tool(self) -> Block | None:
        """Pydantic AI would tell the model of an unknown tool, and an approval or a result would be lost."""
        if (tool := next((name for name in self._begun if not run_state.has_tool(self.run, name)), None)) is None:
            return None
        return Block(
            f'A call of the tool "{tool}" has begun or was put to a person, and the agent no longer has that tool. '
            f"Give it a tool of that name again, then: turnkeeper resume {self._steps.turn.run.id}"
        )

    async def call(self, ctx: RunContext[Any], name: str, work: Work, unsafe: bool, seconds: float | None) -> Any:
        steps, place = self._steps, self._place(ctx.tool_call_id, name)
        await self._block_without_a_tool()
        # A wrapper may call a tool more than once, as the one that handles approvals does.
        slots = [*itertools.takewhile(self._slots.__contains__, _slots(place))]
        slot = next(itertools.islice(_slots(place), len(slots), None))
        was_put_to_a_person = steps.mailbox.was_asked(self._request_id("approval", place))
        if was_put_to_a_person and not (ctx.tool_call_approved or steps.journal.get(slot)):
            raise ApprovalRequired  # The tool has stopped asking since, and the decision still counts.
        call = _ToolCall(steps, name, slot, seconds=max(steps.limits.tool_timeout, (seconds or -1) + 1), unsafe=unsafe)
        call.prepare(self.run, ctx, place, work)
        if (found := self._parts.get(ctx.tool_call_id or "")) and unsafe:
            call.args = found[1].args_as_dict()
        if ctx.tool_call_approved and slots and not steps.journal.steps_of(slot):
            call.steps_slot = slots[-1]  # What the person has seen came from the steps of the attempt that asked.
        self._slots.add(slot)
        try:
            entry = await call.perform()
        except BaseException:
            self._slots.remove(slot)  # A wrapper that tries again makes another attempt at the same call.
            raise
        if call.ending.done():
            return call.ending.result()
        run_state.replay_effects(self.run, ctx, entry.get("effects", {}))
        return results.replay(entry["result"])

    async def decide(self, deferred: DeferredToolRequests) -> DeferredToolResults:
        """Parks the run until every call has its answer."""
        await self._block_without_a_tool()

        def request(kind: str, part: ToolCallPart) -> dict[str, Any]:
            request_id = self._request_id(kind, self._place(part.tool_call_id, part.tool_name))
            timeout, metadata = self._steps.limits.answer_timeout, deferred.metadata.get(part.tool_call_id)
            asking = approvals.request(request_id, part.tool_name, part.args_as_dict(), timeout, metadata=metadata)
            return asking | {"kind": kind}

        asked = [*(("approval", part) for part in deferred.approvals), *(("external", part) for part in deferred.calls)]
        answers = await asyncio.gather(*(self._steps.mailbox.ask(request(kind, part)) for kind, part in asked))
        decided = DeferredToolResults()
        for (kind, part), answer in zip(asked, answers, strict=True):
            decision = approvals.Decision(answer or await self._steps.calls.park(Wait()))
            if kind == "approval":
                approved = decision.approves and ToolApproved(override_args=decision.answer["args"])
                decided.approvals[part.tool_call_id] = approved or ToolDenied(decision.refusal)
            elif decision.answer["decision"] == "supplied":
                decided.calls[part.tool_call_id] = decision.answer["result"]
            else:
                decided.calls[part.tool_call_id] = ToolFailed(decision.refusal)
        return decided

    async def _block_without_a_tool(self) -> None:
        if block := self.missing_tool():
            await self._steps.calls.park(block)

    def _has_begun(self, place: str) -> bool:
        journal, mailbox = self._steps.journal, self._steps.mailbox
        if (answer := mailbox.answer(self._request_id("approval", place))) and not approvals.Decision(answer).approves:
            return False
        was_asked = any(mailbox.was_asked(self._request_id(kind, place)) for kind in ("approval", "external"))
        return bool(was_asked or journal.get(place) or journal.steps_of(place))

    def _request_id(self, kind: str, place: str) -> str:
        return self._steps.request_id(f"{kind} {place}")

    def _place(self, call_id: str | None, tool: str) -> str:
        """Its position in the response, since providers reuse their own ids.

        A call that the model did not ask for is one that a wrapper made, or the handling of a text output.
        """
        found = self._parts.get(call_id or "")
        return found[0] if found else digest(ascii((tool, call_id)))[:8]


def _slots(place: str) -> Iterator[str]:
    return (f"{place}.{number}" if number else place for number in itertools.count())


class _ToolCall(Call):
    def prepare(self, run: run_state.Run, ctx: RunContext[Any], place: str, work: Work) -> None:
        self.ending: Future[Any] = Future()
        """What the tool has returned or raised, if it has run in this turn."""
        self.deps, self.label = ctx.deps, f"{self.name}.{place}"
        self._run, self._ctx, self._place, self._work = run, ctx, place, work

    async def work(self) -> Entry:
        what = f"The result of the {self}"
        with run_state.recording_effects(self._run, self._ctx) as effects:
            try:
                result = results.of_value(value := await self._work(), what)
                self.ending.set_result(value)
            except results.ANSWERS as answer:
                # Pydantic AI's own `timeout` would invite the model to make the call again.
                if self.unsafe and isinstance(answer, ModelRetry) and isinstance(answer.__context__, TimeoutError):
                    raise InDoubt from None
                result = results.of_answer(answer, what)
                self.ending.set_exception(answer)
        return {"result": result} | ({"effects": effects} if effects else {})

    def report(self, fields: Entry, seconds: float) -> Changes:
        data = {"turn": self.steps.number, "call": self._place, "tool": self.name, "ending": fields["result"]["ending"]}
        return Changes(events=[("tool.finished", data | {"seconds": seconds})])
