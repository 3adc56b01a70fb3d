"""The capability that each turn adds to its agent. It sits innermost, so users' hooks and wrappers see no change."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from pydantic_ai import (
    AbstractToolset,
    CallDeferred,
    DeferredToolRequests,
    DeferredToolResults,
    RunContext,
    ToolCallPart,
    ToolsetTool,
    WrapperToolset,
)
from pydantic_ai.capabilities import AbstractCapability, CapabilityOrdering
from pydantic_ai.exceptions import ToolFailed
from pydantic_ai.models import ModelRequestContext
from pydantic_ai.output import OutputContext
from pydantic_graph import End

from turnkeeper.encoding import checked, plain
from turnkeeper_workers.engine.outcomes import Interrupted, Wait
from turnkeeper_workers.kinds.pydantic_ai import approvals, run_state
from turnkeeper_workers.steps import context
from turnkeeper_workers.steps.calls import Calls
from turnkeeper_workers.steps.mailbox import Mailbox


@dataclass
class Journaled(WrapperToolset[Any]):
    keeping: Turnkeeping

    async def call_tool(
        self, name: str, tool_args: dict[str, Any], ctx: RunContext[Any], tool: ToolsetTool[Any]
    ) -> Any:
        def work() -> Awaitable[Any]:
            return self.wrapped.call_tool(name, tool_args, ctx, tool)

        # A tool that another calls is covered by the outer call's entry. One that a hook calls has none.
        if context.current.get() or self.keeping.calls.run is None:
            return await work()
        unsafe = bool((tool.tool_def.metadata or {}).get(context.UNSAFE_KEY))
        try:
            return await self.keeping.calls.call(ctx, name, work, unsafe, tool.tool_def.timeout)
        except CallDeferred as deferral:
            if not ctx.tool_call_approved:
                raise
            # Pydantic AI asks its handlers once a step, and that was for the approval.
            part = ToolCallPart(name, plain(tool_args, "The call's arguments"), ctx.tool_call_id or "")
            deferred = DeferredToolRequests(calls=[part], metadata={part.tool_call_id: deferral.metadata or {}})
        [result] = (await self.keeping.decide(deferred)).calls.values()
        if isinstance(result, ToolFailed):
            raise result
        return result


@dataclass
class Turnkeeping(AbstractCapability[Any]):
    calls: Calls
    mailbox: Mailbox
    chat: bool
    answer_timeout: float | None

    @classmethod
    def get_serialization_name(cls) -> str | None:
        return None

    def get_ordering(self) -> CapabilityOrdering:
        return CapabilityOrdering(position="innermost")

    def get_wrapper_toolset(self, toolset: AbstractToolset[Any]) -> AbstractToolset[Any]:
        return Journaled(toolset, self)

    async def prepare_model_request(
        self, ctx: RunContext[Any], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        """A provider's own client would sleep between retries and hold the worker, so the engine retries instead."""
        model, settings = request_context.model, request_context.model_settings or {}
        run_state.bind_to_this_loop(model)
        if "max_retries" not in {**(model.settings or {}), **settings} and run_state.can_skip_retries(model):
            request_context.model_settings = {**settings, "max_retries": 0}
        return request_context

    async def wrap_output_process(
        self,
        ctx: RunContext[Any],
        *,
        output_context: OutputContext,
        output: Any,
        handler: Callable[[Any], Awaitable[Any]],
    ) -> Any:
        """Output functions and validators do not go through the toolset, and may have effects too."""
        run = self.calls.run
        has_code = run is not None and (output_context.has_function or run_state.has_output_validators(run))
        if not has_code or ctx.partial_output or context.current.get():
            return await handler(output)
        return await self.calls.call(
            ctx, output_context.function_name or "output", lambda: handler(output), False, None
        )

    async def handle_deferred_tool_calls(
        self, ctx: RunContext[Any], *, requests: DeferredToolRequests
    ) -> DeferredToolResults:
        return await self.decide(requests)

    async def decide(self, requests: DeferredToolRequests) -> DeferredToolResults:
        return await approvals.decide(requests, self.calls, self.mailbox, self.answer_timeout)

    async def after_node_run(self, ctx: RunContext[Any], *, node: Any, result: Any) -> Any:
        """An answer ends the run only if no message is waiting, and in a chat, only once the chat is over."""
        if not isinstance(result, End) or self.calls.run is None:
            return result
        request_id = self.mailbox.request_id(self.calls.number, "chat")
        if deliver_messages(self.calls.run, self.mailbox) or ctx.pending_messages:
            return result
        # The commit looks for a late message too, which is soon enough if nothing comes between.
        if (self.chat or not self.calls.ends_at_once) and await self.mailbox.has_late_message():
            await self.calls.park(Interrupted())
        if self.chat and not self.mailbox.chat_is_over:
            reply = checked(result.data.output, "The agent's reply")
            if not await self.mailbox.ask(
                {"id": request_id, "kind": "message", "prompt": reply, "timeout": self.answer_timeout}
            ):
                await self.calls.park(Wait())
        return result


def deliver_messages(run: run_state.Run, mailbox: Mailbox) -> bool:
    """Add the messages that no tool has taken to the next request."""
    messages = list(iter(mailbox.take_message, None))
    for message in messages:
        run.enqueue(message.data["text"])
    return bool(messages)
