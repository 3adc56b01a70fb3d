"""A node and a tool call, each made as a step."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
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
from turnkeeper_workers.kinds.langgraph.sessions import Sessions
from turnkeeper_workers.steps import errors
from turnkeeper_workers.steps.calls import timeout_of
from turnkeeper_workers.steps.children import ChildFailed
from turnkeeper_workers.steps.functions import StepDenied
from turnkeeper_workers.steps.journal import Entry
from turnkeeper_workers.steps.scope import StepScope
from turnkeeper_workers.steps.streaming import Draft
from turnkeeper_workers.steps.tool_calls import ToolStep
from turnkeeper_workers.steps.turn import Steps

Work = Callable[[], Awaitable[Any]]
_NOTHING = object()


@dataclass
class Attempt:
    """What the calls of one attempt at a turn share."""

    steps: Steps
    saver: Saver
    sessions: Sessions
    context: Any = None
    raised: set[str] = field(default_factory=set)
    """The slots of the tool calls that have raised."""

    def forget_error(self, slot: str) -> Changes:
        """The call runs again. An unsafe one is then in doubt."""
        self.raised.remove(slot)
        entry = self.steps.journal.get(slot)
        return self.steps.journal.put(slot, {name: value for name, value in entry.items() if name != "result"})


class GraphCall(ToolStep):
    """It has `tool_timeout`, which starts again after each model request. A request has `model_timeout`."""

    def __init__(self, now: Attempt, name: str, place: str, slot: str, function: Work, unsafe: bool = False) -> None:
        super().__init__(now.steps, name, place, slot, seconds=None, unsafe=unsafe)
        self.seconds = min(self.seconds, now.steps.limits.model_timeout)  # How often the deadline is looked at.
        self.saver, self.deps, self.namespace, self.scope = now.saver, now.context, namespace(), _OwnSteps(self)
        self.requests: dict[object, float] = {}
        """When each model request that is under way began."""
        self._function, self._value = function, _NOTHING
        self.responded_at = 0.0

    @property
    def deadline(self) -> float:
        limits, began = self.steps.limits, [*self.requests.values()]
        since = max(super().deadline - self.seconds, min(began, default=self.responded_at))
        return since + (limits.model_timeout if began else limits.tool_timeout)

    def report_error(self, error: Exception, seconds: float) -> Changes:
        """A tool's error is its result, a node's is its run's, and an interrupt is none."""
        return Changes()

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

    def _take_responses(self) -> Changes:
        """Their events are stored together with their usage."""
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
        changes.add(self._take_responses())
        data = {"turn": self.steps.number, "step": self.label, "ending": fields["result"]["ending"], "seconds": seconds}
        changes.events.append(("step.finished", data))
        return changes


class ToolCall(GraphCall):
    """An error is stored too, because its ToolNode may tell the model of it and go on."""

    _error: Exception | None = None

    async def message(self) -> Any:
        match result := await self._result():
            case {"ending": "raised", "error": error}:
                raise self._error or errors.load(error)
            case {"ending": "supplied", "value": value}:
                text = value if isinstance(value, str) else dumps(value)
                return ToolMessage(text, name=self.name, tool_call_id=self.place)
            case {"ending": "denied" | "failed", "message": message}:
                return ToolMessage(message, name=self.name, tool_call_id=self.place, status="error")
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
        changes = self._take_responses()
        changes.add(super().report(fields, seconds))
        if self._error:
            changes.add(self.scope.end_with(self._error))
        return changes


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
