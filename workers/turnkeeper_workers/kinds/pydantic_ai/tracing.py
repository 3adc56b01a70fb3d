"""Pydantic AI's own spans, inside a turn's."""

from __future__ import annotations

import asyncio
from typing import Any

from opentelemetry import trace
from pydantic_ai import InstrumentationSettings, RunContext
from pydantic_ai.agent import WrapperAgent
from pydantic_ai.capabilities import AbstractCapability, CapabilityOrdering, Instrumentation


def capabilities_for(agent: Any) -> list[AbstractCapability[Any]]:
    while isinstance(agent, WrapperAgent):
        agent = agent.wrapped
    return [_Parking(), *([_WithoutContent()] if getattr(agent, "instrument", False) is None else [])]


class _WithoutContent(AbstractCapability[Any]):
    """Instruments a run for which the application has made no choice of its own."""

    def get_ordering(self) -> CapabilityOrdering:
        return CapabilityOrdering(position="outermost")

    async def for_run(self, ctx: RunContext[Any]) -> AbstractCapability[Any]:
        if not isinstance(ctx.tracer, trace.NoOpTracer):
            return self
        settings = InstrumentationSettings(
            include_content=False,
            include_binary_content=False,
            include_model_request_parameters=False,
            include_message_history=False,
        )
        return await Instrumentation(settings=settings).for_run(ctx)


class _Parking(AbstractCapability[Any]):
    """A call that waits for a time or a child is cancelled with its turn, which Pydantic AI would mark as an error."""

    async def wrap_tool_execute(self, ctx: RunContext[Any], *, args: Any, handler: Any, **_: Any) -> Any:
        try:
            return await handler(args)
        except asyncio.CancelledError:
            if getattr(span := trace.get_current_span(), "name", "").startswith("execute_tool"):
                span.set_status(trace.StatusCode.OK)  # It is final. If the turn has failed, the turn's span says so.
            raise
