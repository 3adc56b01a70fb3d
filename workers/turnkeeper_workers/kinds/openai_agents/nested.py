"""Counts the model requests that are made inside one tool call, as those of `agent.as_tool()` are."""

from __future__ import annotations

import inspect
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from agents import RunConfig, Usage
from agents.run_config import CallModelData, ModelInputData
from agents.tool_context import ToolContext

from turnkeeper_workers.kinds.openai_agents import models
from turnkeeper_workers.steps.usage import Meter

_COUNTS = ("requests", "input_tokens", "output_tokens", "total_tokens")


@contextmanager
def counting(ctx: ToolContext[Any], config: RunConfig, meter: Meter) -> Iterator[dict[str, int]]:
    """Gives a dict that will hold the totals. A call that fails or waits has paid for its requests too."""
    shared = ctx.usage
    before = replace(shared, request_usage_entries=[*shared.request_usage_entries])
    own = ctx.usage = replace(before, request_usage_entries=[*before.request_usage_entries])
    asked: dict[int, set[str]] = {}
    under_way: list[str] = []
    totals: dict[str, int] = {}

    async def note_model(data: CallModelData[Any]) -> ModelInputData:
        # The SDK's usage names no model. A request's is known if all that may have been under way had the same.
        done = own.requests - before.requests
        if done >= len(under_way):
            overlapping.clear()
        under_way.append(models.name_of(config.model or data.agent.model))
        overlapping.add(under_way[-1])
        asked.update(dict.fromkeys(range(done, len(under_way)), set(overlapping)))
        filtered = config.call_model_input_filter(data) if config.call_model_input_filter else data.model_data
        return await filtered if inspect.isawaitable(filtered) else filtered

    overlapping: set[str] = set()
    ctx.run_config = replace(config, call_model_input_filter=note_model)
    try:
        yield totals
    finally:
        totals.update({name: count for name in _COUNTS if (count := getattr(own, name) - getattr(before, name))})
        entries, requests = own.request_usage_entries[len(before.request_usage_entries) :], totals.get("requests", 0)
        for place in range(max(requests, len(entries))):
            names = asked.get(place, set()) if len(entries) == requests <= len(under_way) else set()
            tokens = models.tokens_of(entries[place] if place < len(entries) else None)
            meter.report(tokens, None, min(names) if len(names) == 1 else None)
        ctx.usage = shared
        add(shared, totals)


def add(usage: Usage, totals: dict[str, Any]) -> None:
    usage.add(Usage(**totals))
