"""Turns Pydantic AI's deferred calls into requests, and their answers into its results."""

from __future__ import annotations

import asyncio
from typing import Any

from pydantic_ai import DeferredToolRequests, DeferredToolResults, ToolApproved, ToolCallPart, ToolDenied
from pydantic_ai.exceptions import ToolFailed

from turnkeeper.encoding import checked
from turnkeeper_workers.engine.outcomes import Wait
from turnkeeper_workers.steps.calls import Calls
from turnkeeper_workers.steps.mailbox import Answer, Mailbox

_NO_ANSWER = "Nobody answered in time, so the call was not made."


async def decide(
    deferred: DeferredToolRequests, calls: Calls, mailbox: Mailbox, timeout: float | None
) -> DeferredToolResults:
    """Parks the run until every call has its answer."""

    def request(kind: str, part: ToolCallPart) -> dict[str, Any]:
        what = f'A deferred call of "{part.tool_name}"'
        shown = {"args": part.args_as_dict(), "metadata": deferred.metadata.get(part.tool_call_id)}
        request_id = mailbox.request_id(calls.number, f"{kind} {calls.place_of(part.tool_call_id, part.tool_name)}")
        return {"id": request_id, "kind": kind, "tool": part.tool_name, "timeout": timeout, **checked(shown, what)}

    asked = [*(("approval", part) for part in deferred.approvals), *(("external", part) for part in deferred.calls)]
    answers = await asyncio.gather(*(mailbox.ask(request(kind, part)) for kind, part in asked))
    results = DeferredToolResults()
    for (kind, part), answer in zip(asked, answers, strict=True):
        if answer is None:
            await calls.park(Wait())
        if kind == "approval":
            approved = answer["decision"] == "approved"
            decision = ToolApproved(override_args=answer["args"]) if approved else ToolDenied(refusal(answer))
            results.approvals[part.tool_call_id] = decision
        else:
            supplied = answer["decision"] == "supplied"
            results.calls[part.tool_call_id] = answer["result"] if supplied else ToolFailed(refusal(answer))
    return results


def refusal(answer: Answer) -> str:
    return _NO_ANSWER if answer["decision"] == "timeout" else answer["reason"] or "The tool call was denied."
