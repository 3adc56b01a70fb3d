"""What an `AgentRun` holds besides its messages: taking it out after a step, and putting it into a new run.

Most of it has an accessor. The rest are plain attributes of `run.ctx.state` and `run.ctx.deps`, whose classes Pydantic
AI does not export. Only this file and `capability_state` touch those.
`versions` lists them, with the version that brought each.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from copy import copy
from dataclasses import dataclass, replace
from numbers import Number
from typing import Any, NoReturn

import pydantic_ai
from pydantic_ai import (
    AgentRun,
    AgentStreamEvent,
    CallToolsNode,
    ModelMessage,
    ModelRequest,
    ModelRequestNode,
    ModelRequestPart,
    ModelResponse,
    RunContext,
    RunUsage,
    UserPromptPart,
)
from pydantic_ai.capabilities import AbstractCapability, Hooks

from turnkeeper_workers.kinds.pydantic_ai import capability_state
from turnkeeper_workers.kinds.pydantic_ai.checkpoints import (
    dump,
    dump_usage,
    load,
    load_content,
    load_usage,
    retries_after,
)
from turnkeeper_workers.steps.usage import TOKENS

Run = AgentRun[Any, Any]
Node = Any
State = dict[str, Any]

_AS_THEY_ARE: dict[str, Any] = {
    "run_step": int,
    "output_retries_used": int,
    "metadata": Any,
    "last_max_tokens": int,
    "default_output_modes": Any,
    "compactions": list[getattr(pydantic_ai, "CompactionRecord", Any)],  # type: ignore[misc]
}
_NOT_THE_USERS = ("pydantic_ai.", "turnkeeper_workers.")
_RESULT_HOOKS = ("after_tool_execute", "wrap_tool_execute", "get_wrapper_toolset")
_Loads = list[ModelRequestPart]


@dataclass
class _Submission:
    """An output that was given to `ctx.submit_output`, as Pydantic AI reads one."""

    status: str
    output: Any
    refusal: str | None
    exhausted: None = None
    refused_for: None = None


def capture(run: Run, node: Node, retries: dict[str, int]) -> tuple[State, ModelRequest | None]:
    """The state, and the request to send if `node` is one. `retries` stand until the run has prepared its tools."""
    state, deps = run.ctx.state, run.ctx.deps
    tools, messages = deps.tool_manager, run.all_messages()
    events, submission = getattr(state, "event_stream_buffer", None), getattr(deps, "run_submission", None)
    found = {
        name: dump(shape, value) for name, shape in _AS_THEY_ARE.items() if (value := getattr(state, name, None))
    } | {
        "pending": _dump_pending(run.pending_messages),
        "loads": _loads(run.pending_messages),
        "events": events and dump(list[AgentStreamEvent], list(events)),
        "compaction": _compaction(run),
        "new_message_index": deps.new_message_index,
        "submission": submission and _dump_submission(submission),
        "retries": _retries(tools) if tools.ctx else retries,
        "refused": sorted(getattr(tools, "availability_refused", ())),
        "offered": sorted(getattr(deps, "offered_tool_names", ())),
        "capabilities": node and capability_state.dump(run),
    }
    request = None
    # The node that resumes a suspended response has no request of its own, and is made again from the history.
    if isinstance(node, ModelRequestNode) and (node.request.parts or not messages or messages[-1].state != "suspended"):
        request, found["without_prompt"] = node.request, node.is_resuming_without_prompt
    elif isinstance(node, CallToolsNode) and node.model_response is not last_response(messages):
        found["response"] = dump(ModelResponse, node.model_response)
    found = {name: value for name, value in found.items() if value}
    if (resumed := _resumed_place(run)) is not None:
        found["resumed"] = resumed
    if (established := getattr(deps, "established_tool_names", None)) is not None:
        found["established"] = sorted(established)
    return found, request


def restore(run: Run, stored: State, history: list[ModelMessage], request: ModelMessage | None) -> None:
    """Put a new run where `capture` found one. Its tools' retries are set as they are prepared."""
    state, deps = run.ctx.state, run.ctx.deps
    if "submission" in stored and not hasattr(deps, "run_submission"):
        raise ValueError("A later version of Pydantic AI has submitted the output.")
    _place(run, stored, history)
    for name in _AS_THEY_ARE.keys() & stored.keys() & vars(state).keys():
        value = load(_AS_THEY_ARE[name], stored[name])
        if name == "metadata" and state.metadata is not None:  # The tools' context holds this very dict.
            state.metadata.clear()
            state.metadata.update(value)
        else:
            setattr(state, name, value)
    # `before_run` may have run again, and what it added is already among these.
    _clear(state.pending_messages)
    _add_to_queue(run, stored.get("pending"), stored.get("loads"))
    if "events" in stored or getattr(state, "event_stream_buffer", None):
        state.event_stream_buffer[:] = load(list[AgentStreamEvent], stored.get("events", []))
    if _compaction_request(run):
        state.compaction_requests.requested = None
    if "compaction" in stored:
        run.request_compaction(**stored["compaction"])
    getattr(deps.tool_manager, "availability_refused", set()).update(stored.get("refused", ()))
    getattr(deps, "offered_tool_names", set()).update(stored.get("offered", ()))
    capability_state.restore(run, stored.get("capabilities", {}))
    if "established" in stored:
        deps.established_tool_names = set(stored["established"])
    if "submission" in stored:
        deps.run_submission = _submission(stored["submission"])
    if "resumed" in stored:
        deps.resumed_request_index = stored["resumed"]
        resumed = next(iter(history[stored["resumed"] :]), None)
        deps.resumed_request = resumed if isinstance(resumed, ModelRequest) else None
    if given := request if stored.get("without_prompt") else deps.resumed_request:
        deps.prompt = _prompt_of(given) or deps.prompt


def next_node(run: Run, stored: State, request: ModelMessage | None) -> Node:
    """Where a restored run goes on."""
    if isinstance(request, ModelRequest):
        return ModelRequestNode(request, is_resuming_without_prompt=bool(stored.get("without_prompt")))
    if not stored.get("run_step"):
        return run.next_node  # It was started with a history that ends in a response, and has sent nothing yet.
    return CallToolsNode(
        load(ModelResponse, stored["response"]) if "response" in stored else last_response(run.all_messages())
    )


async def prepare_step(run: Run, response: ModelResponse) -> None:
    """Choose the model, capabilities and tools as the last request did, and stop before its instructions are made.

    They see the run as it was before the response. Restore the run again afterwards.
    """
    history, usage, deps = run.all_messages(), run.usage, run.ctx.deps
    at = next(at for at in reversed(range(len(history))) if isinstance(history[at], ModelRequest))
    request: Any = history[at]
    del history[at:]
    totals, get_instructions = dict(vars(usage)), deps.get_instructions
    for name in (*TOKENS, "cost"):
        if (total := totals.get(name)) and (amount := getattr(response.usage, name, 0)):
            setattr(usage, name, total - amount)
    usage.requests, deps.get_instructions = usage.requests - 1, _stop
    run.ctx.state.run_step -= 1
    _clear(run.pending_messages)
    try:
        with suppress(_Prepared):
            await ModelRequestNode[Any, Any](replace(request, parts=list(request.parts))).run(run.ctx)
    finally:
        vars(usage).update(totals)
        deps.get_instructions = get_instructions


class _Prepared(Exception):
    pass


async def _stop(_: object) -> NoReturn:
    raise _Prepared


def forgive_retries(stored: State) -> State:
    return {name: value for name, value in stored.items() if name not in ("retries", "output_retries_used")}


def enqueue(run: Run, messages: list[Any]) -> None:
    for content in map(load_content, messages):
        run.enqueue(*([content] if isinstance(content, str) else content))


def set_id(run: Run, run_id: str) -> None:
    run.ctx.state.run_id = run_id


def listener(run: Run) -> Any:
    """The run's capabilities, if one of them makes it stream."""
    root = run.ctx.deps.root_capability
    return root if root.has_wrap_run_event_stream else None


def has_result_hooks(run: Run) -> bool:
    """Whether a capability of the user's may change what a tool has returned."""
    leaves: list[Any] = []
    run.ctx.deps.root_capability.apply(leaves.append)
    users = [type(it) for it in leaves if isinstance(it, Hooks) or not type(it).__module__.startswith(_NOT_THE_USERS)]
    return any(getattr(it, hook) is not getattr(AbstractCapability, hook) for it in users for hook in _RESULT_HOOKS)


def has_output_validators(run: Run) -> bool:
    return bool(run.ctx.deps.output_validators)


def output_tools(run: Run) -> list[str]:
    toolset = run.ctx.deps.output_schema.toolset
    return [*toolset.processors] if toolset else []


def schema_of(run: Run, name: str) -> dict[str, Any] | None:
    tool = (run.ctx.deps.tool_manager.tools or {}).get(name)
    return tool.tool_def.parameters_json_schema if tool else None


def has_tool(run: Run, name: str) -> bool:
    return name in (run.ctx.deps.tool_manager.tools or ())


@contextmanager
def recording_effects(run: Run, ctx: RunContext[Any]) -> Iterator[State]:
    """Collect what one call does to the run through its context, apart from the calls beside it."""
    state, effects, usage, queue = run.ctx.state, State(), ctx.usage, run.pending_messages
    usage_before, queued_before = _copy(usage), {_id_of(pending): pending for pending in queue}
    metadata_before, output_retries_before = run.metadata and dump(Any, run.metadata), state.output_retries_used
    compaction_before, states_before = _compaction(run), capability_state.dump(run, of_a_call=True)
    own_usage = ctx.usage = _copy(usage)
    own_queue = ctx.pending_messages = type(queue)(queue)
    try:
        yield effects
    finally:
        ctx.usage, ctx.pending_messages = usage, queue
        if own_usage != usage_before:
            usage.incr(used := _less(own_usage, usage_before))
            effects["usage"] = dump_usage(used)
        added = [pending for pending in own_queue if _id_of(pending) not in queued_before]
        changes = {
            "enqueued": _dump_pending(added),
            "dequeued": sorted(queued_before.keys() - set(map(_id_of, own_queue))),
            "loads": _loads(own_queue),
            "capabilities": {
                name: now
                for name, now in capability_state.dump(run, of_a_call=True).items()
                if now != states_before.get(name)
            },
        }
        effects |= {name: change for name, change in changes.items() if change}
        for pending in added:
            queue.append(pending)
        _change_queue(run, changes | {"enqueued": None})
        if (compaction := _compaction(run)) != compaction_before:
            effects["compaction"] = {"requested": compaction}
        if run.metadata and (metadata := dump(Any, run.metadata)) != metadata_before:
            effects["metadata"] = metadata
        if submission := getattr(run.ctx.deps, "output_submissions", {}).get(ctx.tool_call_id or ""):
            effects["submission"] = _dump_submission(submission)
            effects["output_retries"] = state.output_retries_used - output_retries_before


def replay_effects(run: Run, ctx: RunContext[Any], effects: State) -> None:
    if "usage" in effects:
        run.usage.incr(load_usage(effects["usage"]))
    _change_queue(run, effects)
    capability_state.restore(run, effects.get("capabilities", {}))
    if requested := effects.get("compaction", {}).get("requested"):
        run.request_compaction(**requested)
    if "metadata" in effects and run.metadata is not None:
        run.metadata.update(effects["metadata"])
    if "submission" in effects:
        run.ctx.deps.output_submissions[ctx.tool_call_id or ""] = _submission(effects["submission"])
        run.ctx.state.output_retries_used += effects["output_retries"]


def last_response(messages: Sequence[ModelMessage]) -> Any:
    return next((message for message in reversed(messages) if isinstance(message, ModelResponse)), None)


def _place(run: Run, stored: State, history: list[ModelMessage]) -> None:
    run.all_messages()[:] = history
    run.ctx.deps.new_message_index = stored.get("new_message_index", 0)
    if (appended := getattr(run.ctx.state, "appended_messages", None)) is not None:
        appended.messages, appended.new_message_index = list(history), run.ctx.deps.new_message_index


def _retries(tools: Any) -> dict[str, int]:
    """Early versions forget a tool's count after any step in which it did not fail."""
    return retries_after(tools.ctx.retries, tools.failed_tools, getattr(tools, "succeeded_tools", tools.ctx.retries))


def _resumed_place(run: Run) -> int | None:
    deps = run.ctx.deps
    if hasattr(deps, "resumed_request_index") or deps.resumed_request is None:
        return getattr(deps, "resumed_request_index", None)
    return next((at for at, message in enumerate(run.all_messages()) if message is deps.resumed_request), None)


def _copy(usage: RunUsage) -> RunUsage:
    own = copy(usage)
    own.details = dict(usage.details)
    return own


def _less(usage: RunUsage, before: RunUsage) -> RunUsage:
    if hasattr(usage, "__sub__"):
        return usage - before
    numbers: Any = {name: now for name, now in vars(usage).items() if isinstance(now, Number)}
    amounts = {name: now - (getattr(before, name, 0) or 0) for name, now in numbers.items()}
    return RunUsage(**amounts, details=dict(Counter(usage.details) - Counter(before.details)))


def _id_of(pending: Any) -> Any:
    return getattr(pending, "enqueue_id", id(pending))


def _compaction_request(run: Run) -> Any:
    return getattr(getattr(run.ctx.state, "compaction_requests", None), "requested", None)


def _prompt_of(request: ModelMessage) -> Any:
    contents = [part.content for part in request.parts if isinstance(part, UserPromptPart)]
    items = [item for each in contents for item in ([each] if isinstance(each, str) else each)]
    return contents[0] if len(contents) == 1 else items


def _compaction(run: Run) -> State | None:
    """A request that names a capability holds that object, which no other process has."""
    asked = _compaction_request(run)
    return {"reason": asked.reason, "focus": asked.focus} if asked and asked.capabilities is None else None


def _dump_submission(submission: Any) -> State:
    output = dump(Any, submission.output, "The submitted output")
    return {"status": submission.status, "output": output, "refusal": submission.refusal}


def _submission(stored: State) -> Any:
    return _Submission(**stored)


def _dump_pending(queue: Sequence[Any]) -> list[Any]:
    return [dump(type(pending), pending, "An enqueued message") for pending in queue]


def _loads(queue: Any) -> list[Any]:
    records = copy(queue).pop_capability_loads() if hasattr(queue, "pop_capability_loads") else []
    return records and dump(_Loads, records)


def _clear(queue: Any) -> None:
    queue.clear()
    if _loads(queue):
        queue.pop_capability_loads()


def _change_queue(run: Run, effects: State) -> None:
    _add_to_queue(run, effects.get("enqueued"), effects.get("loads"))
    for enqueue_id in effects.get("dequeued", ()):
        if hasattr(run, "dequeue"):
            run.dequeue(enqueue_id)


def _add_to_queue(run: Run, pending: list[Any] | None, loads: list[Any] | None) -> None:
    queue: Any = run.pending_messages
    for data in pending or ():
        run.enqueue("A place for the stored message")
        queue[-1] = load(type(queue[-1]), data)
    if loads:
        known = _loads(queue)
        queue.append_capability_load("", load(_Loads, [each for each in loads if each not in known]))
