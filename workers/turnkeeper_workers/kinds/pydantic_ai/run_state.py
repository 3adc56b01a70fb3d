"""Contact with Pydantic AI's private state. pyproject.toml bounds its version for this file's sake."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterable, Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager
from copy import copy
from dataclasses import replace
from decimal import Decimal
from typing import Any, TypeVar

from pydantic_ai import (
    Agent,
    AgentRun,
    AgentStreamEvent,
    CallToolsNode,
    FunctionToolset,
    ModelMessage,
    ModelRequest,
    ModelRequestNode,
    ModelResponse,
    RunContext,
    RunUsage,
    Tool,
    _agent_graph,
)
from pydantic_ai._compaction_requests import CompactionRequests
from pydantic_ai._enqueue import CapabilityLoadRecord, PendingMessage, PendingMessageQueue
from pydantic_ai._output import OutputSubmission
from pydantic_ai._utils import raise_if_cancelling
from pydantic_ai.agent import AbstractAgent, _AgentFunctionToolset
from pydantic_ai.capabilities import ProcessHistory, ToolSearch
from pydantic_ai.capabilities._pending_messages import PendingMessageDrainCapability
from pydantic_ai.messages import CompactionRecord
from pydantic_ai.models import Model
from pydantic_ai.models.fallback import FallbackModel
from pydantic_ai.models.wrapper import WrapperModel
from pydantic_graph import End

from turnkeeper.encoding import list_adapter, plain, typed

T = TypeVar("T")
Run = AgentRun[Any, Any]
Node = Any
EventHandler = Callable[[RunContext[Any], AsyncIterable[AgentStreamEvent]], Awaitable[None]]

CARRIED: dict[str, Any] = {
    "run_step": int,
    "output_retries_used": int,
    "metadata": Any,
    "last_max_tokens": int,
    "default_output_modes": Any,
    "compactions": list[CompactionRecord],
}
"""Fields of `GraphAgentState` that are stored as they are. `capture` handles the others that matter."""
_NO_REQUESTS = CompactionRequests()
_OF_FUNCTIONS = (FunctionToolset, _AgentFunctionToolset)
_BUILT_IN = (ToolSearch, PendingMessageDrainCapability)


def dump(shape: Any, value: Any, what: str = "The agent's state") -> Any:
    return value if shape is int else plain([value], what, list_adapter(shape))[0]


def load(shape: Any, data: Any) -> Any:
    return data if shape in (int, Any) else typed(shape, data)


def dump_usage(usage: RunUsage) -> dict[str, Any]:
    """A cost of zero is kept, since it differs from an unknown one."""
    amounts = {name: value for name, value in vars(usage).items() if value or isinstance(value, Decimal)}
    return dict(plain(amounts, "The usage"))


def capture(run: Run, node: Node) -> tuple[dict[str, Any], ModelRequest | None]:
    """What the run holds besides its history and usage, and the request to send if `node` is one."""
    state, deps = _state(run), _deps(run)
    tools, queue = deps.tool_manager, _queue(state.pending_messages)
    held = {name: dump(shape, value) for name, shape in CARRIED.items() if (value := getattr(state, name))} | {
        "pending": queue and dump(list[PendingMessage], list(queue)),
        "loads": queue._capability_loads and dump(list[CapabilityLoadRecord], queue._capability_loads),
        "events": state.event_stream_buffer and dump(list[AgentStreamEvent], list(state.event_stream_buffer)),
        "compaction_requests": state.compaction_requests != _NO_REQUESTS and state.compaction_requests._to_stored(),
        "new_message_index": deps.new_message_index,
        "resumed": deps.resumed_request_index is not None and [deps.resumed_request_index],
        "established": deps.established_tool_names is not None and [sorted(deps.established_tool_names)],
        "submission": deps.run_submission and _dump_submission(deps.run_submission),
        "retries": tools.ctx and tools.ctx.retries,
        "failed": sorted(tools.failed_tools),
        "succeeded": sorted(tools.succeeded_tools & set(tools.ctx.retries if tools.ctx else ())),
        "refused": sorted(tools.availability_refused),
    }
    request = None
    if isinstance(node, ModelRequestNode):
        request = node.request
        held |= {"without_prompt": node.is_resuming_without_prompt, "suspended": node._resume_suspended is not None}
    elif isinstance(node, CallToolsNode):
        held["answered"] = node._answered_calls
        if node.model_response is not _last_response(state.message_history):
            held["response"] = dump(ModelResponse, node.model_response)
    return {name: value for name, value in held.items() if value}, request


async def restore(run: Run, held: dict[str, Any], history: list[ModelMessage], request: ModelMessage | None) -> Node:
    """Put a run where `capture` found one, and return its next node."""
    state, deps = _state(run), _deps(run)
    state.message_history[:] = history
    for name, shape in CARRIED.items():
        if name in held:
            setattr(state, name, load(shape, held[name]))
    # `before_run` may have run again, and what it added is already among these.
    queue = _queue(state.pending_messages)
    queue[:] = _loaded(PendingMessage, held.get("pending"))
    queue._capability_loads = _loaded(CapabilityLoadRecord, held.get("loads"))
    state.event_stream_buffer[:] = _loaded(AgentStreamEvent, held.get("events"))
    vars(state.compaction_requests).update(vars(CompactionRequests._from_stored(held.get("compaction_requests", {}))))

    deps.new_message_index = held.get("new_message_index", 0)
    state.appended_messages.messages = list(history)
    state.appended_messages.new_message_index = deps.new_message_index
    if "resumed" in held:
        [deps.resumed_request_index] = held["resumed"]
        resumed = next(iter(history[held["resumed"][0] :]), None)
        deps.resumed_request = resumed if isinstance(resumed, ModelRequest) else None
    if (given := request if held.get("without_prompt") else deps.resumed_request) and isinstance(given, ModelRequest):
        deps.prompt = _agent_graph._request_prompt(given) or deps.prompt
    if "established" in held:
        deps.established_tool_names = set(held["established"][0])
    if "submission" in held:
        deps.run_submission = OutputSubmission(**held["submission"])

    tools = deps.tool_manager
    if "retries" in held or "failed" in held:
        # The step number is one that no run has, so the next node prepares the tools and carries these counts over.
        tools.ctx = replace(_agent_graph.build_run_context(run.ctx), run_step=-1, retries=held.get("retries", {}))
    tools.failed_tools, tools.succeeded_tools = set(held.get("failed", ())), set(held.get("succeeded", ()))
    tools.availability_refused = set(held.get("refused", ()))

    if isinstance(request, ModelRequest):
        suspended = _last_response(history) if held.get("suspended") else None
        return ModelRequestNode(request, bool(held.get("without_prompt")), _resume_suspended=suspended)
    # What the request's node had done for this step.
    await _agent_graph._select_model(run.ctx)
    await _agent_graph._refresh_per_step_capabilities(run.ctx)
    _agent_graph._refresh_loaded_capability_ids(run.ctx)
    response = load(ModelResponse, held["response"]) if "response" in held else _last_response(history)
    assert response is not None
    return CallToolsNode(response, _answered_calls=tuple(map(tuple, held.get("answered", ()))))


def is_a_new_request(node: Node) -> bool:
    return isinstance(node, ModelRequestNode) and not (node.is_resuming_without_prompt or node._resume_suspended)


def opens_unseen(agent: AbstractAgent[Any, Any], run: Run, ours: type) -> bool:
    """Whether opening and closing the run calls none of the user's code, and makes or holds nothing for it."""
    deps = _deps(run)
    return (
        type(agent) is Agent
        and not (callable(agent._metadata) or callable(agent._validation_context) or agent._concurrency_limiter)
        and not (deps.instrumentation_settings or deps.model_selector)
        and not _has_capabilities(run, ours, ProcessHistory)
        and all(type(each) in _OF_FUNCTIONS for each in agent.toolsets)
    )


def shows_history_before_a_request(run: Run, ours: type) -> bool:
    """Whether any of the user's code gets the messages on the way to a response, and so could change them."""
    agent = _deps(run).agent
    if type(agent) is not Agent or _has_capabilities(run, ours) or callable(agent._validation_context):
        return True
    toolsets: list[Any] = [*agent.toolsets]
    return (
        bool(
            callable(agent.model_settings) or agent.event_stream_handler or any(map(callable, _deps(run).native_tools))
        )
        or any(not isinstance(each.instruction, str) for each in agent._instructions)
        or any(type(each) not in _OF_FUNCTIONS or each._instructions for each in toolsets)
        or any(tool.prepare or type(tool) is not Tool for each in toolsets for tool in each.tools.values())
    )


def _has_capabilities(run: Run, *besides: type) -> bool:
    """Whether it has any but these, and those that every agent has."""
    root = _deps(run).root_capability
    return any(type(each) not in (*_BUILT_IN, *besides) for each in getattr(root, "capabilities", [root]))


def has_work_in_flight(run: Run) -> bool:
    return bool(_deps(run).in_flight._live or _deps(run).in_flight._failures)


def reuse(run: Run, user_deps: Any, ours: type[T]) -> T:
    """Give a run that was kept open its new deps. Returns its capability of this type."""
    deps = _deps(run)
    deps.user_deps = user_deps
    return next(each for each in deps.capabilities.values() if isinstance(each, ours))


def forgive_retries(held: dict[str, Any]) -> dict[str, Any]:
    """The state with the tools' and the output's retries unspent."""
    return {name: value for name, value in held.items() if name not in ("retries", "failed", "output_retries_used")}


async def advance(run: Run, node: Node, handler: EventHandler | None, ours: type) -> Node:
    """Run one node as `Agent.run` would, which streams if something wants the events.

    The graph would give the node a task of its own too, at several times the cost. It is at most told of the
    result, by the hooks' wrapper, and so it must never be asked to run a node: it would begin at its start.
    """
    ctx = run.ctx

    async def step(node: Node) -> Node:
        if handler and isinstance(node, ModelRequestNode | CallToolsNode):
            async with node.stream(ctx) as events:
                assert ctx.deps.agent
                await ctx.deps.agent._hand_events_to(handler, _agent_graph.build_run_context(ctx), events)
        elif ctx.deps.root_capability.has_wrap_run_event_stream or ctx.deps.root_capability.has_on_event:
            await _agent_graph.drain_node_event_stream(node, ctx)
        return await asyncio.create_task(node.run(ctx))

    if handler or _has_capabilities(run, ours):
        return await run._run_node_with_hooks(node, step, handler)
    # With no hook to call, the wrapper has work only at the run's end, or while something is in flight.
    ctx.deps.cancellation.bind()
    result = await step(node)
    raise_if_cancelling()
    if isinstance(result, End) or has_work_in_flight(run) or ctx.deps.in_flight._hold_next_request:
        return await run._run_node_with_hooks(node, lambda _: asyncio.sleep(0, result), None)
    return result


def has_output_validators(run: Run) -> bool:
    return bool(_deps(run).output_validators)


@contextmanager
def recording_effects(run: Run, ctx: RunContext[Any]) -> Iterator[dict[str, Any]]:
    """Collect what one call does to the run through its context, apart from the calls beside it."""
    state, effects = _state(run), dict[str, Any]()
    usage, queue, compactions = ctx.usage, _queue(state.pending_messages), state.compaction_requests
    usage_before, queued_before = copy(usage), {pending.enqueue_id for pending in queue}
    metadata_before, output_retries_before = state.metadata and dump(Any, state.metadata), state.output_retries_used
    own_usage = ctx.usage = copy(usage)
    own_queue = ctx.pending_messages = PendingMessageQueue(queue)
    own_compactions = ctx._compaction_requests = CompactionRequests()
    try:
        yield effects
    finally:
        ctx.usage, ctx.pending_messages, ctx._compaction_requests = usage, queue, compactions
        if own_usage != usage_before:
            usage.incr(used := own_usage - usage_before)
            effects["usage"] = dump_usage(used)
        if added := [pending for pending in own_queue if pending.enqueue_id not in queued_before]:
            effects["enqueued"] = dump(list[PendingMessage], added, "An enqueued message")
        if removed := queued_before - {pending.enqueue_id for pending in own_queue}:
            effects["dequeued"] = sorted(removed)
        if own_queue._capability_loads:
            effects["loads"] = dump(list[CapabilityLoadRecord], own_queue._capability_loads)
        _change_queue(queue, added, effects)
        if own_compactions.requested:
            compactions.request(own_compactions.requested)
            effects["compaction"] = own_compactions._to_stored()
        if state.metadata and (metadata := dump(Any, state.metadata)) != metadata_before:
            effects["metadata"] = metadata
        if submission := _deps(run).output_submissions.get(ctx.tool_call_id or ""):
            effects["submission"] = _dump_submission(submission)
            effects["output_retries"] = state.output_retries_used - output_retries_before


def replay_effects(run: Run, ctx: RunContext[Any], effects: dict[str, Any]) -> None:
    state = _state(run)
    if "usage" in effects:
        state.usage.incr(load(RunUsage, effects["usage"]))
    _change_queue(_queue(state.pending_messages), _loaded(PendingMessage, effects.get("enqueued")), effects)
    if requested := CompactionRequests._from_stored(effects.get("compaction", {})).requested:
        state.compaction_requests.request(requested)
    if "metadata" in effects and state.metadata is not None:
        state.metadata.update(effects["metadata"])
    if "submission" in effects:
        _deps(run).output_submissions[ctx.tool_call_id or ""] = OutputSubmission(**effects["submission"])
        state.output_retries_used += effects["output_retries"]


def can_skip_retries(model: Model) -> bool:
    return "max_retries" not in model._unsupported_settings()


def bind_to_this_loop(model: Model) -> None:
    """An HTTP client's open connections work only on the loop that made them, so another loop needs a new client."""
    if isinstance(model, FallbackModel):
        for each in model.models:
            bind_to_this_loop(each)
    elif isinstance(model, WrapperModel):
        bind_to_this_loop(model.wrapped)
    elif (provider := model.provider) and provider._own_http_client and provider._http_client_factory:
        if provider._own_client_loop not in (None, asyncio.get_running_loop()):
            provider._own_http_client = provider._http_client_factory()
            provider._set_http_client(provider._own_http_client)
        provider._own_client_loop = asyncio.get_running_loop()


def _state(run: Run) -> _agent_graph.GraphAgentState:
    """`run.ctx` would build a context each time."""
    return run._graph_run.state


def _deps(run: Run) -> _agent_graph.GraphAgentDeps[Any, Any]:
    return run._graph_run.deps


def _change_queue(queue: PendingMessageQueue, added: list[PendingMessage], effects: dict[str, Any]) -> None:
    for pending in added:
        queue.append(pending)
    for enqueue_id in effects.get("dequeued", ()):
        queue.dequeue(enqueue_id)
    loads = _loaded(CapabilityLoadRecord, effects.get("loads"))
    queue._capability_loads += [each for each in loads if each not in queue._capability_loads]


def _dump_submission(submission: OutputSubmission) -> dict[str, Any]:
    output = dump(Any, submission.output, "The submitted output")
    return {"status": submission.status, "output": output, "refusal": submission.refusal}


def _loaded(shape: Any, items: list[Any] | None) -> list[Any]:
    return load(list[shape], items) if items else []


def _queue(pending: list[PendingMessage]) -> PendingMessageQueue:
    assert isinstance(pending, PendingMessageQueue)
    return pending


def _last_response(messages: Sequence[ModelMessage]) -> ModelResponse | None:
    return next((message for message in reversed(messages) if isinstance(message, ModelResponse)), None)
