"""An agent that runs inside one tool call, as that of `agent.as_tool()` does."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from agents import Usage, agent_tool_state
from agents.tool_context import ToolContext

from turnkeeper_workers.kinds.openai_agents import models
from turnkeeper_workers.steps.usage import Meter

_COUNTS = ("requests", "input_tokens", "output_tokens", "total_tokens")


def forget_pause(ctx: ToolContext[Any]) -> None:
    """For a call whose result is stored. The SDK would ask again for the approval at which its agent last stopped."""
    if ctx.tool_call:
        scope = agent_tool_state.get_agent_tool_state_scope(ctx)
        agent_tool_state.drop_agent_tool_run_result(ctx.tool_call, scope_id=scope)


@contextmanager
def counting(ctx: ToolContext[Any], names: set[str], meter: Meter) -> Iterator[dict[str, Any]]:
    """Gives a dict that will hold the totals. A call that fails or waits has paid for its requests too.

    The SDK's usage names no model, so the requests have a price only if `names` leaves no choice.
    """
    shared, totals = ctx.usage, dict[str, Any]()
    before = {name: getattr(shared, name) for name in _COUNTS}
    own = ctx.usage = Usage(**before)
    try:
        yield totals
    finally:
        totals.update({name: count for name in _COUNTS if (count := getattr(own, name) - before[name])})
        unmeasured = [None] * (totals.get("requests", 0) - len(own.request_usage_entries))
        for entry in (*own.request_usage_entries, *unmeasured):
            meter.report(models.tokens_of(entry), None, min(names) if len(names) == 1 else None)
        ctx.usage = shared
        shared.add(Usage(**totals))
