"""The capabilities that a turn adds to its agent."""

from __future__ import annotations

from collections.abc import AsyncIterable, AsyncIterator, Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from pydantic_ai import (
    AbstractToolset,
    AgentStreamEvent,
    CallDeferred,
    CallToolsNode,
    DeferredToolRequests,
    DeferredToolResults,
    ModelRequestNode,
    ModelResponse,
    PartDeltaEvent,
    PartStartEvent,
    RunContext,
    TextPart,
    TextPartDelta,
    ToolCallPart,
    ToolDefinition,
    ToolsetTool,
    WrapperToolset,
)
from pydantic_ai.capabilities import AbstractCapability, CapabilityOrdering, ProcessEventStream
from pydantic_ai.models import ModelRequestContext
from pydantic_ai.output import OutputContext
from pydantic_core import SchemaValidator, core_schema
from pydantic_graph import End

from turnkeeper.encoding import plain
from turnkeeper_workers.kinds.pydantic_ai import run_state, versions
from turnkeeper_workers.kinds.pydantic_ai.models import NEEDS_FINISH_REASON, broke_off, client_of, leaf_models
from turnkeeper_workers.kinds.pydantic_ai.tools import Tools
from turnkeeper_workers.kinds.pydantic_ai.toolsets import Keeper
from turnkeeper_workers.kinds.pydantic_ai.versions import ToolFailed
from turnkeeper_workers.steps import context, conversation
from turnkeeper_workers.steps.event_loops import Loops
from turnkeeper_workers.steps.provider_errors import IncompleteResponse
from turnkeeper_workers.steps.turn import Steps


@dataclass
class Durable(AbstractCapability[Any]):
    """It sits innermost, so users' hooks and wrappers see no change."""

    steps: Steps
    loops: Loops
    keeper: Keeper
    retries: dict[str, int]
    """The tools' counts from earlier turns, until they are prepared."""
    tools: Tools | None = None
    """Set once the turn has its response."""
    run: Any = None

    @classmethod
    def get_serialization_name(cls) -> str | None:
        return None

    def get_ordering(self) -> CapabilityOrdering:
        return CapabilityOrdering(position="innermost")

    def get_wrapper_toolset(self, toolset: AbstractToolset[Any]) -> AbstractToolset[Any]:
        return _Journaled(self.keeper.keep(toolset), self)

    async def prepare_model_request(
        self, ctx: RunContext[Any], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        """A provider's own client would sleep between retries and hold the worker, so the engine retries instead."""
        model, settings = request_context.model, request_context.model_settings or {}
        for each in leaf_models(model) if self.loops.are_several else ():
            versions.bind_to_this_loop(each.provider)
        if not versions.HAS_RETRY_SETTING:
            for client in filter(lambda it: hasattr(it, "max_retries"), map(client_of, leaf_models(model))):
                client.max_retries = 0
        elif "max_retries" not in {**(model.settings or {}), **settings} and not any(
            "max_retries" in getattr(each, "unsupported_settings", ()) for each in leaf_models(model)
        ):
            request_context.model_settings = {**settings, "max_retries": 0}
        return request_context

    if not hasattr(AbstractCapability, "prepare_model_request"):
        before_model_request = prepare_model_request

    async def after_model_request(
        self, ctx: RunContext[Any], *, request_context: ModelRequestContext, response: ModelResponse
    ) -> ModelResponse:
        is_streamed = getattr(request_context, "streaming", False) or run_state.listener(self.run) is not None
        if is_streamed and not self.steps.recording and broke_off(request_context.model, response):
            raise IncompleteResponse(
                "The response's stream ended with no finish reason. If this server never sends one, say so in the "
                f"model's profile: {{{NEEDS_FINISH_REASON!r}: False}}"
            )
        return response

    if not versions.NEXT_STREAMS:

        async def wrap_node_run(self, ctx: RunContext[Any], *, node: Any, handler: Any) -> Any:
            """As `agent.run` does in these versions."""
            if isinstance(node, ModelRequestNode | CallToolsNode) and (listener := run_state.listener(self.run)):
                async with node.stream(self.run.ctx) as stream:
                    async for _ in listener.wrap_run_event_stream(ctx, stream=stream):
                        pass
            return await handler(node)

    async def wrap_output_process(
        self,
        ctx: RunContext[Any],
        *,
        output_context: OutputContext,
        output: Any,
        handler: Callable[[Any], Awaitable[Any]],
    ) -> Any:
        """Output functions and validators do not go through the toolset, and may have effects too."""
        if self.tools is None or ctx.partial_output or context.current.get():
            return await handler(output)
        if not (output_context.has_function or run_state.has_output_validators(self.tools.run)):
            return await handler(output)
        return await self.tools.call(
            ctx, output_context.function_name or "output", lambda: handler(output), False, None
        )

    async def handle_deferred_tool_calls(
        self, ctx: RunContext[Any], *, requests: DeferredToolRequests
    ) -> DeferredToolResults | None:
        return await self.tools.decide(requests) if self.tools else None

    async def after_node_run(self, ctx: RunContext[Any], *, node: Any, result: Any) -> Any:
        """An answer ends the run only if no message is waiting, and in a chat, only once the chat is over."""
        steps, mailbox = self.steps, self.steps.mailbox
        if not isinstance(result, End) or self.tools is None:
            return result
        run_state.enqueue(self.tools.run, mailbox.take_messages())
        if not ctx.pending_messages:
            await conversation.wait_for_more(steps, result.data.output)
        return result


@dataclass
class _Journaled(WrapperToolset[Any]):
    durable: Durable

    async def for_run_step(self, ctx: RunContext[Any]) -> AbstractToolset[Any]:
        ctx.retries.update(self.durable.retries)
        self.durable.retries = {}
        return await super().for_run_step(ctx)

    async def get_tools(self, ctx: RunContext[Any]) -> dict[str, ToolsetTool[Any]]:
        found = await super().get_tools(ctx)
        gone = self.durable.tools.settled - found.keys() if self.durable.tools else ()
        return found | {
            name: ToolsetTool(
                toolset=self,
                tool_def=ToolDefinition(name=name),
                max_retries=ctx.retries.get(name, 0) + 1,
                args_validator=SchemaValidator(core_schema.any_schema()),
            )
            for name in gone
        }

    async def call_tool(
        self, name: str, tool_args: dict[str, Any], ctx: RunContext[Any], tool: ToolsetTool[Any]
    ) -> Any:
        def work() -> Awaitable[Any]:
            return self.wrapped.call_tool(name, tool_args, ctx, tool)

        # A tool that another calls is covered by the outer call's entry. One that a hook calls has none.
        if context.current.get() or (tools := self.durable.tools) is None:
            return await work()
        unsafe = bool((tool.tool_def.metadata or {}).get(context.UNSAFE_KEY))
        try:
            return await tools.call(ctx, name, work, unsafe, tool.tool_def.timeout)
        except versions.OwnToolFailed as failure:
            return failure.message
        except CallDeferred as deferral:
            if not ctx.tool_call_approved:
                raise
            # Pydantic AI asks its handlers once a step, and that was for the approval.
            part = ToolCallPart(name, plain(tool_args, "The call's arguments"), ctx.tool_call_id or "")
            deferred = DeferredToolRequests(calls=[part], metadata={part.tool_call_id: deferral.metadata or {}})
        [result] = (await tools.decide(deferred)).calls.values()
        if isinstance(result, ToolFailed):
            raise result
        return result


class Listening(ProcessEventStream[Any]):
    """It sits outermost, so its handler gets the events that `agent.run` would hand to one."""

    def get_ordering(self) -> CapabilityOrdering:
        return CapabilityOrdering(position="outermost")


def streaming_text_to(write: Callable[[str], None]) -> Listening:
    async def handle(_: RunContext[Any], events: AsyncIterable[AgentStreamEvent]) -> AsyncIterator[AgentStreamEvent]:
        async for event in events:
            if isinstance(event, PartStartEvent) and isinstance(event.part, TextPart):
                write(event.part.content)
            elif isinstance(event, PartDeltaEvent) and isinstance(event.delta, TextPartDelta):
                write(event.delta.content_delta)
            yield event

    return Listening(handle)
