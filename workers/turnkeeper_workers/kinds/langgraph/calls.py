"""A node and a tool call, each made as a step."""

from __future__ import annotations

import time
from collections.abc import Awaitable, Callable
from typing import Any

from langchain_core.messages import ToolMessage
from langgraph.config import get_config
from langgraph.errors import GraphBubbleUp, GraphInterrupt, is_invalid_resume

from turnkeeper.encoding import dumps
from turnkeeper.errors import InvalidInput
from turnkeeper.model import RunError
from turnkeeper_workers.engine.outcomes import Outcome, Retry
from turnkeeper_workers.engine.turn import Changes
from turnkeeper_workers.kinds.langgraph.saver import Saver
from turnkeeper_workers.steps import errors
from turnkeeper_workers.steps.calls import Call, timeout_of
from turnkeeper_workers.steps.children import ChildFailed
from turnkeeper_workers.steps.functions import StepDenied
from turnkeeper_workers.steps.journal import Entry
from turnkeeper_workers.steps.scope import StepScope
from turnkeeper_workers.steps.streaming import Draft
from turnkeeper_workers.steps.turn import Steps

_NOTHING = object()


class GraphCall(Call):
    """It has `tool_timeout`, which starts again after each model request. A request has `model_timeout`."""

    def __init__(
        self, steps: Steps, saver: Saver, name: str, slot: str, function: Callable[[], Awaitable[Any]], unsafe: bool
    ) -> None:
        seconds = min(steps.limits.tool_timeout, steps.limits.model_timeout)
        super().__init__(steps, name, slot, seconds=seconds, unsafe=unsafe)
        self.saver, self.namespace, self.scope = saver, namespace(), _OwnSteps(self)
        self.requests: dict[object, float] = {}
        """When each model request that is under way began."""
        self._function, self._value = function, _NOTHING
        self.restart_clock()

    def restart_clock(self) -> None:
        self._moved_at = time.monotonic()

    @property
    def deadline(self) -> float:
        limits, began = self.steps.limits, [*self.requests.values()]
        since = max(super().deadline - self.seconds, min(began, default=self._moved_at))
        return since + (limits.model_timeout if began else limits.tool_timeout)

    def timed_out(self) -> Outcome:
        limits = self.steps.limits
        if not self.requests:
            return timeout_of(str(self), limits.tool_timeout)
        message = f"The model did not answer within {limits.model_timeout:g} s. Raise model_timeout for longer."
        return Retry(RunError(type="ModelTimeout", message=message), limits.max_retries)

    async def work(self) -> Entry:
        try:
            self._value = await self._function()
        except GraphInterrupt as interrupt:
            if refusal := self._refusal_of(interrupt):
                self.saver.refuse(InvalidInput(refusal))
            raise
        return {"result": {"ending": "returned", "value": self.saver.dump(self._value, f"The result of the {self}")}}

    def report(self, fields: Entry, seconds: float) -> Changes:
        """The events of the responses so far go with their usage."""
        changes, self.steps.changes = self.steps.changes, Changes()
        return changes

    async def _result(self) -> dict[str, Any]:
        with self.steps.calls.counting():
            await self.saver.save()
        self.saver.check()
        result: dict[str, Any] = (await self.perform())["result"]
        return result

    def _returned(self, result: dict[str, Any]) -> Any:
        return self.saver.load(result["value"]) if self._value is _NOTHING else self._value

    def _refusal_of(self, interrupt: GraphInterrupt) -> str | None:
        if not interrupt.args[0]:
            return (
                f"The {self} invokes a graph that has stopped at a static breakpoint, which nobody could be asked "
                "about. Add that graph as a node, or call interrupt() in it."
            )
        if self.unsafe:
            return (
                f"The {self} is unsafe to repeat, so it may not call interrupt(): what waits starts again from its "
                f"top. Ask before the {self.noun}, or put only its effect in step(..., unsafe_to_repeat=True)."
            )
        stored = self.steps.journal.steps_of(self.steps_slot).values()
        raised = [name for it in stored for name in it.get("result", {}).get("error", {}).get("classes", ())]
        if any(name.endswith(":GraphInterrupt") for name in raised):
            return f"A step of the {self} calls interrupt(), whose answers go by their order. Call it outside the step."
        return None


class NodeCall(GraphCall):
    noun = "node"
    _draft: Draft | None = None

    async def update(self) -> Any:
        try:
            result = await self._result()
        except Exception:
            self.void_text()
            raise
        if result["ending"] == "denied":
            raise StepDenied(result["message"])
        return result["value"] if result["ending"] == "supplied" else self._returned(result)

    def stream(self, text: str) -> None:
        self._draft = self._draft or Draft(self.steps, self.steps.number, self.label)
        self._draft.write(text)

    def void_text(self) -> None:
        draft, self._draft = self._draft, None
        if draft:
            self.steps.bridge.ask(self.steps.turn.save, draft.close(stands=False))

    def report(self, fields: Entry, seconds: float) -> Changes:
        changes = self._draft.close(stands=True) if self._draft else Changes()
        changes.add(super().report(fields, seconds))
        data = {"turn": self.steps.number, "step": self.label, "ending": fields["result"]["ending"], "seconds": seconds}
        changes.events.append(("step.finished", data))
        return changes


class ToolCall(GraphCall):
    """An error is stored too, because its ToolNode may tell the model of it and go on."""

    _error: Exception | None = None

    async def message(self, call_id: str) -> Any:
        self.label, self._id = f"{self.name}.{call_id}", call_id
        match result := await self._result():
            case {"ending": "raised", "error": error}:
                raise self._error or errors.load(error)
            case {"ending": "supplied", "value": value}:
                return ToolMessage(
                    value if isinstance(value, str) else dumps(value), name=self.name, tool_call_id=call_id
                )
            case {"ending": "denied" | "failed", "message": message}:
                return ToolMessage(message, name=self.name, tool_call_id=call_id, status="error")
        return self._returned(result)

    async def work(self) -> Entry:
        try:
            return await super().work()
        except ChildFailed as failure:
            return {"result": {"ending": "failed", "message": failure.message}}
        except Exception as error:
            if isinstance(error, GraphBubbleUp) or is_invalid_resume(error) or self.saver.refusal:
                raise
            self._error = error
            return {"result": {"ending": "raised", "error": errors.dump(error)}}

    def report(self, fields: Entry, seconds: float) -> Changes:
        changes = super().report(fields, seconds)
        if self._error:
            changes.add(self.scope.forget_failures(self._error))
        data = {"turn": self.steps.number, "call": self._id, "tool": self.name, "ending": fields["result"]["ending"]}
        changes.events.append(("tool.finished", data | {"seconds": seconds}))
        return changes


def forget_error(steps: Steps, slot: str) -> Changes:
    """The call runs again. An unsafe one is then in doubt."""
    entry = steps.journal.get(slot)
    return steps.journal.put(slot, {name: value for name, value in entry.items() if name != "result"})


def namespace() -> str:
    """Names the LangGraph task in progress. It ends with the task's id."""
    return str(get_config()["metadata"]["langgraph_checkpoint_ns"])


class _OwnSteps(StepScope):
    """A graph that a call invokes skips its finished nodes when it goes on, so their steps would be mixed up."""

    call: GraphCall

    async def match(self, *args: Any, **kwargs: Any) -> tuple[str, Changes]:
        if namespace() != self.call.namespace:
            self.call.saver.refuse(
                InvalidInput(
                    f"The {self.call} invokes a graph or a @task, which cannot wait, take steps or start children. "
                    f"Do that in the {self.call.noun} itself, add the graph as a node, or start it with run_child."
                )
            )
        return await super().match(*args, **kwargs)
