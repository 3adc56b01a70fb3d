"""Spares Pydantic AI a dozen passes over a long history in each request.

Before a request it searches the history, again and again, for the parts that record state: compactions, revealed tools,
loaded capabilities, and changes of instructions or settings. Messages that have none are left out of those searches.
They are back before the request is built, so the model and the tools get the whole history.

Like `internals`, this relies on private methods.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from pydantic_ai import (
    FilePart,
    ModelMessage,
    ModelRequest,
    ModelRequestNode,
    RunContext,
    TextPart,
    ThinkingPart,
    ToolCallPart,
    ToolReturnPart,
    UserPromptPart,
)
from pydantic_ai._agent_graph import _first_run_id_index
from pydantic_ai.capabilities import ToolSearch
from pydantic_ai.models import ModelRequestContext

_ORDINARY = {UserPromptPart, TextPart, ThinkingPart, FilePart, ToolCallPart, ToolReturnPart}
_LAST_EXCHANGE = 2


def is_ordinary(message: ModelMessage) -> bool:
    """Whether it is known to record no state."""
    return all(
        type(part) in _ORDINARY
        and getattr(part, "tool_kind", None) is None
        and getattr(part, "tool_name", None) != ToolSearch.function_tool_name
        for part in message.parts
    )


class SkimmingNode(ModelRequestNode[Any, Any]):
    """Only for a run in which none of the user's code sees the history before a request."""

    def __init__(self, request: ModelRequest, ordinary_from: int) -> None:
        """From the place `ordinary_from` on, the history is ordinary."""
        super().__init__(request)
        self._ordinary_from = ordinary_from
        self._span = slice(0, 0)

    async def _prepare_request(self, ctx: Any, *, streaming: bool) -> tuple[ModelRequestContext, RunContext[Any]]:
        history = ctx.state.message_history
        # The run's first message stays, since its place says which messages are new. A fork has yet to make its first.
        start = ctx.deps.new_message_index
        own = start + _first_run_id_index(history[start:], ctx.state.run_id)
        first = max(self._ordinary_from, own + 1)
        self._span = slice(first, max(first, len(history) - _LAST_EXCHANGE))
        with self._skipping(history):
            request_context, run_context = await super()._prepare_request(ctx, streaming=streaming)
        request_context.messages = history[:]
        return request_context, run_context

    async def _finish_new_request_step(
        self, ctx: Any, run_context: RunContext[Any], request_context: ModelRequestContext, **lengths: int
    ) -> None:
        with self._skipping(ctx.state.message_history), self._skipping(request_context.messages):
            await super()._finish_new_request_step(ctx, run_context, request_context, **lengths)

    @contextmanager
    def _skipping(self, messages: list[ModelMessage]) -> Iterator[None]:
        skipped = messages[self._span]
        del messages[self._span]
        try:
            yield
        finally:
            messages[self._span.start : self._span.start] = skipped
