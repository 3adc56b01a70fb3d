"""A graph's chat models: finding them for limits, and following their requests for usage, text and time limits."""

from __future__ import annotations

import inspect
import time
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import LLMResult
from langgraph.constants import TAG_NOSTREAM

from turnkeeper_workers.kinds.adapter import ModelUse
from turnkeeper_workers.kinds.langgraph.calls import GraphCall, NodeCall, ToolCall
from turnkeeper_workers.steps import context, conversation
from turnkeeper_workers.steps.calls import Call
from turnkeeper_workers.steps.provider_errors import IncompleteResponse
from turnkeeper_workers.steps.turn import Steps

_FINISH_KEYS = ("finish_reason", "normalized_finish_reason", "finish_state", "stop_reason", "stopReason", "done_reason")
_MOST_OBJECTS = 5000


def shown_by(nodes: Iterable[Any]) -> list[ModelUse]:
    """Those that the nodes hold or name. One that a node makes as it runs is not seen."""
    found, queue = [], [*nodes]
    seen = {id(each) for each in queue}
    for each in queue:
        if isinstance(each, BaseChatModel):
            found.append(_use_of(each))
        elif len(queue) < _MOST_OBJECTS:
            new = {id(it): it for it in _held_by(each) if id(it) not in seen and not isinstance(it, str | int | None)}
            seen.update(new)
            queue += new.values()
    return found


def _held_by(it: Any) -> Iterable[Any]:
    if isinstance(it, dict | list | tuple):
        return [*(it.values() if isinstance(it, dict) else it)][:100]
    if isinstance(it, partial):
        return it.func, it.args, it.keywords
    if inspect.ismethod(it):
        return it.__self__, it.__func__
    if inspect.isfunction(it):
        try:
            held = [cell.cell_contents for cell in it.__closure__ or ()]
        except ValueError:  # A variable that was never set.
            held = []
        is_a_librarys = "-packages" in it.__code__.co_filename
        named = [] if is_a_librarys else [it.__globals__.get(name) for name in it.__code__.co_names]
        return [*held, *named, it.__defaults__, it.__kwdefaults__]
    return () if inspect.ismodule(it) or inspect.isclass(it) else [*getattr(it, "__dict__", {}).values()]


def _use_of(model: BaseChatModel) -> ModelUse:
    packages = [each.__module__.partition(".")[0] for each in type(model).__mro__]
    provider = next(each for each in packages if each.startswith("langchain_")).removeprefix("langchain_")
    names = (getattr(model, field, None) for field in ("model_name", "model", "model_id"))
    name = next((each for each in names if isinstance(each, str)), type(model).__name__)
    return ModelUse(f"{provider}:{name}", getattr(model, "root_async_client", None))


@dataclass
class _Request:
    model: str | None
    owner: GraphCall | None
    writer: Call | None
    """What streams its text."""
    is_streamed: bool = False


class Listener(BaseCallbackHandler):
    """It hears of every chat model and tool that the graph runs, from the loop or from a sync node's thread."""

    run_inline = raise_error = True

    def __init__(self, steps: Steps, streams: bool) -> None:
        self._steps, self._streams = steps, streams
        self._requests: dict[UUID, _Request] = {}
        self.errors: list[BaseException] = []
        """Those of the nodes' own requests, as against those of a model that a tool asks."""

    def on_llm_start(self, serialized: Any, prompts: Any, *, run_id: UUID, **details: Any) -> None:
        owner = _graph_call_around(call := context.current.get())
        is_shown = self._streams and TAG_NOSTREAM not in (details.get("tags") or ()) and isinstance(owner, NodeCall)
        model = (details.get("metadata") or {}).get("ls_model_name")
        self._requests[run_id] = _Request(model, owner, call if is_shown else None)
        if owner:
            owner.requests[run_id] = time.monotonic()

    def on_chat_model_start(self, serialized: Any, messages: Any, *, run_id: UUID, **details: Any) -> None:
        self.on_llm_start(serialized, messages, run_id=run_id, **details)

    def on_llm_new_token(self, token: Any, *, run_id: UUID, chunk: Any = None, **details: Any) -> None:
        request = self._requests[run_id]
        request.is_streamed = hasattr(chunk, "message")
        if request.writer and (text := str(chunk.text if chunk else token)):
            request.writer.stream(text)

    def on_llm_end(self, response: LLMResult, *, run_id: UUID, **details: Any) -> None:
        request, steps = self._end(run_id), self._steps
        generation = response.generations[0][0]
        message = getattr(generation, "message", None)
        message = message if isinstance(message, AIMessage) else AIMessage(generation.text)
        facts = {**(generation.generation_info or {}), **message.response_metadata}
        usage: dict[str, Any] = {**(message.usage_metadata or {})}
        if usage.get("total_cost") == 0 and not steps.recording:
            return  # It came from LangChain's cache.
        cached = usage.get("input_token_details", {})
        tokens = {name: usage.get(name) for name in ("input_tokens", "output_tokens")}
        tokens |= {"cache_read_tokens": cached.get("cache_read"), "cache_write_tokens": cached.get("cache_creation")}
        model = facts.get("model_name") or request.model
        is_finished = any(map(facts.get, _FINISH_KEYS)) or facts.get("status") in ("completed", "incomplete")
        if request.is_streamed and not is_finished:
            if usage:
                steps.meter.report(tokens, None, model)
            _void(request)
            raise IncompleteResponse(
                f"The stream of {model or 'the model'} ended with no finish reason. "
                "If this model never sends one, make it with disable_streaming=True."
            )
        used = steps.meter.report(tokens, None, model)
        calls = [(call["id"] or "", call["name"], call["args"]) for call in message.tool_calls]
        is_inner = isinstance(request.owner, ToolCall)
        responded = conversation.responded(steps.number, model, used, str(message.text), () if is_inner else calls)
        steps.changes.events += responded.events

    def on_llm_error(self, error: BaseException, *, run_id: UUID, **details: Any) -> None:
        if run_id in self._requests:
            _void(request := self._end(run_id))
            self.errors += [] if isinstance(request.owner, ToolCall) else [error]

    def on_tool_end(self, output: Any, **details: Any) -> None:
        self._steps.meter.of_framework["tool_calls"] += 1

    def _end(self, run_id: UUID) -> _Request:
        request = self._requests.pop(run_id)
        if request.owner:
            request.owner.responded_at = time.monotonic()
            del request.owner.requests[run_id]
        return request


def _graph_call_around(call: Call | None) -> GraphCall | None:
    return call if call is None or isinstance(call, GraphCall) else _graph_call_around(call.caller)


def _void(request: _Request) -> None:
    if request.is_streamed and isinstance(request.writer, NodeCall) and not request.writer.steps.halted:
        request.writer.void_text()
