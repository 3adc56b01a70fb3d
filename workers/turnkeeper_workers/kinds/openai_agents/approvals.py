"""The SDK's interruptions, as requests to people."""

from __future__ import annotations

import asyncio
from typing import Any

from agents import RunState, ToolApprovalItem

from turnkeeper_workers.engine.outcomes import Wait
from turnkeeper_workers.kinds.adapter import Unreadable
from turnkeeper_workers.kinds.openai_agents import graph, items
from turnkeeper_workers.steps import approvals, tool_calls
from turnkeeper_workers.steps.approvals import Decision
from turnkeeper_workers.steps.turn import Steps

Question = dict[str, Any]


def questions(
    interruptions: list[ToolApprovalItem], agent: graph.AnyAgent, calls: list[items.Item], schemas: dict[str, Any]
) -> list[Question]:
    """Only a call of the turn's own response has a `call_id`. Any other is an inner agent's, or a hosted server's."""
    places = {call["call_id"]: str(place) for place, call in enumerate(calls)}

    def own(each: ToolApprovalItem) -> Question:
        about = approvals.about(places[each.call_id], schemas.get(each.name or ""))
        return {"call_id": each.call_id, "about": about}

    return [
        _subject(each) | (own(each) if each.agent is agent and each.call_id in places else {}) for each in interruptions
    ]


async def ask(steps: Steps, pause: int, asked: list[Question]) -> list[Decision]:
    """Parks the run until each has its answer."""

    def request(place: int, question: Question) -> dict[str, Any]:
        request_id, tool = tool_calls.request_id(steps, "approval", f"{pause} {place}"), question["tool"]
        # A request with a prompt cannot be edited, and nothing could give such a call other arguments.
        fixed = {} if "call_id" in question else {"prompt": f'May "{question["agent"]}" call {tool}?'}
        about = question.get("about", {})
        return approvals.request(request_id, tool, question["args"], steps.limits.answer_timeout, **fixed, **about)

    answers = await asyncio.gather(*(steps.mailbox.ask(request(*each)) for each in enumerate(asked)))
    return [Decision(answer or await steps.calls.park(Wait())) for answer in answers]


def decide(state: RunState[Any], asked: list[Question], decisions: list[Decision]) -> None:
    interruptions = state.get_interruptions()
    if [*map(_subject, interruptions)] != [{name: it[name] for name in ("agent", "tool", "args")} for it in asked]:
        raise Unreadable("the calls that wait in it are not those that were put to a person")
    for interruption, decision in zip(interruptions, decisions, strict=True):
        if decision.approves:
            state.approve(interruption)
        else:
            reason = decision.refusal if decision.timed_out else decision.answer["reason"]
            state.reject(interruption, rejection_message=reason or None)


def _subject(interruption: ToolApprovalItem) -> Question:
    args = items.arguments_of({"arguments": interruption.arguments})
    return {"agent": interruption.agent.name, "tool": interruption.name or "", "args": args}
