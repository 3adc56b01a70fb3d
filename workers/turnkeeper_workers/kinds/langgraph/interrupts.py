"""Interrupts and static breakpoints, as requests to a person."""

from __future__ import annotations

import asyncio
import itertools
from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import Any

from langchain_core.tools import BaseTool
from langchain_core.utils.function_calling import convert_to_openai_tool
from langgraph.types import Interrupt

from turnkeeper.encoding import checked, dumps
from turnkeeper.errors import UnstorableValue
from turnkeeper.model import RunError
from turnkeeper_workers.engine.outcomes import Fail, Wait
from turnkeeper_workers.kinds.langgraph import messages
from turnkeeper_workers.kinds.langgraph.saver import Saver
from turnkeeper_workers.steps import approvals, tool_calls
from turnkeeper_workers.steps.approvals import Decision
from turnkeeper_workers.steps.turn import Steps

Question = dict[str, Any]


def question(node: str, interrupt: Interrupt, tools: Collection[str]) -> Question:
    """As JSON. Those of LangChain's human-in-the-loop middleware have `calls`."""
    value = checked(interrupt.value, f'The interrupt of "{node}"')
    asked = {"id": interrupt.id, "node": node}
    match value:
        case {"action_requests": [*calls], "review_configs": [*configs]}:
            allowed = {config.get("action_name"): config.get("allowed_decisions") for config in configs}
            calls = [call | {"allowed": allowed.get(call["name"])} for call in calls]
        case {"type": "tool_approval", "tool_call_id": _, "name": _, "args": _}:
            calls, asked["is_single"] = [value], True  # type: ignore[assignment]
        case _:
            return asked | {"value": value, "schema": checked(interrupt.response_schema, "A response_schema")}
    return asked | {"calls": [call | {"is_known": call["name"] in tools} for call in calls]}


def resume_value(asked: Question, decisions: list[dict[str, Any]]) -> Any:
    return decisions[0] if asked.get("is_single") else {"decisions": decisions}


async def answers(steps: Steps, stored: dict[str, Any], tools: Mapping[str, BaseTool]) -> dict[str, Any]:
    """The value to resume each interrupt with. The run waits until all have one, since any other node would restart."""

    async def answer(asked: Question) -> Any:
        place = f"{stored['round']} {asked['id']}"
        if "calls" not in asked:
            return await _supplied(steps, place, asked, stored.get("error"))
        for call in asked["calls"]:
            if call["is_known"] and call["name"] not in tools:
                await steps.calls.park(tool_calls.missing(steps, call["name"]))
        calls = (it | {"schema": _schema_of(tools.get(it["name"]))} for it in asked["calls"])
        deciding = (_decided(steps, f"{place} {at}", it, stored.get("error")) for at, it in enumerate(calls))
        return resume_value(asked, await asyncio.gather(*deciding))

    given = await asyncio.gather(*map(answer, stored["open"]))
    return {asked["id"]: value for asked, value in zip(stored["open"], given, strict=True)}


async def pass_breakpoint(steps: Steps, saver: Saver, when: str, node: str, task: str, state: Any) -> None:
    """It returns once a person has approved."""
    shown: dict[str, Any] = {"tool_calls": calls} if (calls := messages.pending_calls(state)) else {}
    if when == "after":
        with suppress(UnstorableValue):
            shown = {"update": checked(state, "It")}
    prompt = f'Run the node "{node}"?' if when == "before" else f'Go on after the node "{node}"?'
    request = approvals.request(
        steps.request_id(f"{when} {task}"), node, shown, steps.limits.answer_timeout, prompt=prompt
    )
    with steps.calls.counting():
        await saver.save()
        answer = await steps.mailbox.ask(request)
    decision = Decision(answer or await steps.calls.park(Wait()))
    if not decision.approves:
        await _stop(steps, f'The graph stopped at its breakpoint {when} "{node}".', decision)


async def _supplied(steps: Steps, place: str, asked: Question, error: str | None) -> Any:
    args = asked["value"] if isinstance(asked["value"], dict) else {"value": asked["value"]}
    decision = await _ask(steps, "external", place, asked["node"], args, response_schema=asked["schema"], error=error)
    if decision.answer["decision"] != "supplied":
        await _stop(steps, f'The interrupt of "{asked["node"]}" has no value to go on with.', decision)
    return decision.answer["result"]


async def _decided(steps: Steps, place: str, call: dict[str, Any], error: str | None) -> dict[str, Any]:
    """An answer that the middleware does not allow is asked for again."""
    name, allowed = call["name"], call.get("allowed")
    kind = "external" if allowed and "respond" in allowed and "approve" not in allowed else "approval"
    for number in itertools.count():
        shown = {"description": call.get("description"), "allowed_decisions": allowed, "error": error}
        decision = await _ask(steps, kind, f"{place} {number}", name, call["args"], call["schema"], **shown)
        decided: dict[str, Any] = {"type": "approve"}
        if decision.answer["decision"] == "supplied":
            result = decision.answer["result"]
            return {"type": "respond", "message": result if isinstance(result, str) else dumps(result)}
        if not decision.approves:
            decided = {"type": "reject", "message": decision.refusal}
        elif decision.answer["args"] is not None:
            decided = {"type": "edit", "edited_action": {"name": name, "args": decision.answer["args"]}}
        if not allowed or decided["type"] in allowed:
            break
        if not decision.approves:
            await _stop(steps, f'The call of "{name}" was not approved, and its middleware allows no reject.', decision)
        error = f'The decision "{decided["type"]}" is not allowed for "{name}".'
    return decided


def _schema_of(tool: BaseTool | None) -> Any:
    """As the model is given it, without the injected arguments."""
    with suppress(Exception):  # A tool that no model is offered need not have one.
        return tool and convert_to_openai_tool(tool)["function"].get("parameters")
    return None


async def _ask(
    steps: Steps, kind: str, place: str, subject: str, args: Any, schema: Any = None, /, **shown: Any
) -> Decision:
    metadata = {name: value for name, value in shown.items() if value} or None
    with steps.calls.counting():
        decision = await tool_calls.ask(steps, kind, place, subject, args, metadata, schema=schema)
    return decision or await steps.calls.park(Wait())


async def _stop(steps: Steps, what: str, decision: Decision) -> None:
    message = f"{what} {decision.objection} To be asked again, fork the run at turn {steps.number - 1}."
    await steps.calls.park(Fail(RunError(type="InterruptDenied", message=message)))
