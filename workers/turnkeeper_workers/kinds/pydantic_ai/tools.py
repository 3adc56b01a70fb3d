"""The calls of one response, each made as a step, and the requests to people that they lead to."""

from __future__ import annotations

import asyncio
import itertools
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import Future
from typing import Any

from pydantic_ai import (
    ApprovalRequired,
    CallDeferred,
    DeferredToolRequests,
    DeferredToolResults,
    ModelResponse,
    ModelRetry,
    RunContext,
    ToolApproved,
    ToolCallPart,
    ToolDenied,
)

from turnkeeper.encoding import digest
from turnkeeper_workers.engine.outcomes import Block, Wait
from turnkeeper_workers.kinds.pydantic_ai import results, run_state
from turnkeeper_workers.kinds.pydantic_ai.versions import OwnToolFailed, ToolFailed
from turnkeeper_workers.steps import tool_calls
from turnkeeper_workers.steps.approvals import Decision
from turnkeeper_workers.steps.calls import InDoubt
from turnkeeper_workers.steps.children import ChildFailed
from turnkeeper_workers.steps.journal import Entry
from turnkeeper_workers.steps.turn import Steps

Work = Callable[[], Awaitable[Any]]


class _ChildFailed(ChildFailed, ToolFailed):  # type: ignore[valid-type,misc]
    """The model is told of one that the tool does not catch."""


class Tools:
    def __init__(self, steps: Steps, run: run_state.Run, response: ModelResponse) -> None:
        self.run = run
        self._steps = steps
        self._parts = {part.tool_call_id: (str(place), part) for place, part in enumerate(response.tool_calls)}
        self._slots: set[str] = set()
        unsettled = [part.tool_name for place, part in self._parts.values() if self._needs_its_tool(place)]
        begun = {part.tool_name for place, part in self._parts.values() if tool_calls.has_begun(steps, place)}
        self._begun = sorted(begun)
        self.settled = begun.difference(unsettled, run_state.output_tools(run))
        """The tools whose calls need only what is stored. One may have hidden itself by having been called."""
        steps.child_failed = _ChildFailed

    def missing_tool(self) -> Block | None:
        """Pydantic AI would tell the model of an unknown tool, and an approval or a result would be lost."""
        tool = next((name for name in self._begun if not run_state.has_tool(self.run, name)), None)
        return tool_calls.missing(self._steps, tool) if tool else None

    async def call(self, ctx: RunContext[Any], name: str, work: Work, unsafe: bool, seconds: float | None) -> Any:
        steps, place = self._steps, self._place(ctx.tool_call_id, name)
        if ctx.tool_call_approved and self._ending(place) == "approval":
            self._slots.add(place)  # The tool may be declared to need an approval by now, and is then not asked first.
        # A wrapper may call a tool more than once, as the one that handles approvals does.
        slots = [*itertools.takewhile(self._slots.__contains__, _slots(place))]
        slot = next(itertools.islice(_slots(place), len(slots), None))
        if not steps.journal.get(slot):  # The tool may have stopped asking, and the answer still counts.
            if self._was_asked("approval", place) and not ctx.tool_call_approved:
                raise ApprovalRequired
            if self._was_asked("external", place):
                raise CallDeferred
        call = _ToolCall(steps, name, place, slot, seconds=seconds, unsafe=unsafe)
        call.marks = {"is_raw": True} if run_state.has_result_hooks(self.run) else {}
        call.prepare(self.run, ctx, work)
        if (found := self._parts.get(ctx.tool_call_id or "")) and call.unsafe:
            call.args = found[1].args_as_dict()
        if slots and self._ending(slots[-1]) == "approval" and not steps.journal.steps_of(slot):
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

        def ask(kind: str, part: ToolCallPart) -> Awaitable[Decision | None]:
            place, metadata = self._place(part.tool_call_id, part.tool_name), deferred.metadata.get(part.tool_call_id)
            schema = run_state.schema_of(self.run, part.tool_name) if kind == "approval" else None
            args = part.args_as_dict()
            return tool_calls.ask(self._steps, kind, place, part.tool_name, args, metadata, call=place, schema=schema)

        asked = [*(("approval", part) for part in deferred.approvals), *(("external", part) for part in deferred.calls)]
        answers = await asyncio.gather(*(ask(kind, part) for kind, part in asked))
        decided = DeferredToolResults()
        for (kind, part), answer in zip(asked, answers, strict=True):
            decision = answer or await self._steps.calls.park(Wait())
            if kind == "approval":
                approved = decision.approves and ToolApproved(override_args=decision.answer["args"])
                decided.approvals[part.tool_call_id] = approved or ToolDenied(decision.refusal)
            elif decision.answer["decision"] == "supplied":
                decided.calls[part.tool_call_id] = decision.answer["result"]
            else:
                failure = ToolFailed(decision.refusal)
                decided.calls[part.tool_call_id] = failure.message if ToolFailed is OwnToolFailed else failure
        return decided

    def _needs_its_tool(self, place: str) -> bool:
        endings = [*itertools.takewhile(bool, map(self._ending, _slots(place)))]
        has_ended = bool(endings) and endings[-1] not in ("approval", "deferred")
        return tool_calls.has_begun(self._steps, place) and not (has_ended or self._was_asked("external", place))

    def _ending(self, slot: str) -> str | None:
        return self._steps.journal.get(slot).get("result", {}).get("ending")  # type: ignore[no-any-return]

    def _was_asked(self, kind: str, place: str) -> bool:
        return self._steps.mailbox.was_asked(tool_calls.request_id(self._steps, kind, place))

    def _place(self, call_id: str | None, tool: str) -> str:
        """Its position in the response, since providers reuse their own ids.

        A call that the model did not ask for is one that a wrapper made, or the handling of a text output.
        """
        found = self._parts.get(call_id or "")
        return found[0] if found else digest(ascii((tool, call_id)))[:8]


def _slots(place: str) -> Iterator[str]:
    return (f"{place}.{number}" if number else place for number in itertools.count())


class _ToolCall(tool_calls.ToolStep):
    def prepare(self, run: run_state.Run, ctx: RunContext[Any], work: Work) -> None:
        self.ending: Future[Any] = Future()
        """What the tool has returned or raised, if it has run in this turn."""
        self.deps, self._run, self._ctx, self._work = ctx.deps, run, ctx, work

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
