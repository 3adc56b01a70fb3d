"""The calls and the handoff of one response, each made as a step."""

from __future__ import annotations

import copy
import inspect
import json
from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import Any

from agents import (
    FunctionTool,
    RunConfig,
    RunContextWrapper,
    Tool,
    ToolErrorFormatterArgs,
    ToolGuardrailFunctionOutput,
    ToolInputGuardrail,
    ToolInputGuardrailData,
    ToolTimeoutError,
    Usage,
)
from agents.tool import invoke_function_tool
from agents.tool_context import ToolContext

from turnkeeper import deltas
from turnkeeper.errors import InvalidInput
from turnkeeper_workers.engine.turn import Changes
from turnkeeper_workers.kinds.openai_agents import graph, items, models, nested, results
from turnkeeper_workers.kinds.openai_agents.context import Context
from turnkeeper_workers.steps import tool_calls
from turnkeeper_workers.steps.calls import InDoubt
from turnkeeper_workers.steps.journal import Entry, state_changes
from turnkeeper_workers.steps.turn import Steps


class Tools:
    def __init__(self, steps: Steps, root: graph.AnyAgent, context: Context, config: RunConfig, pauses: int) -> None:
        """`pauses` is how often the turn has stopped for approvals. A call may go on after each."""
        self.calls: list[items.Item] = []
        """Those of the response."""
        self.edits: dict[str, str] = {}
        """The arguments that a person has given a call, by its id."""
        self.schemas: dict[str, Any] = {}
        """Of the tools that the agent was last offered."""
        self.needed: list[str] = []
        """The tools of the calls that have begun or were approved."""
        self.unfinished: Entry = {}
        """How agents that stopped for an approval inside a tool have changed the run's state."""
        self._steps, self._root, self._context, self._config, self._pauses = steps, root, context, config, pauses
        self._context_at_start = context.changes()
        self._has_caught_up = False

    def equip(self, agent: graph.AnyAgent) -> None:
        """Have this copy's tools make their calls here, also those of its MCP servers."""
        list_tools = agent.get_all_tools

        async def get_all_tools(ctx: RunContextWrapper[Any]) -> list[Tool]:
            tools = await list_tools(ctx)
            self.schemas = {it.name: it.params_json_schema for it in tools if isinstance(it, FunctionTool)}
            offered = {tool.name for tool in tools} | {*graph.handoffs_of(agent)}
            if gone := [name for name in self.needed if name not in offered]:
                await self._steps.calls.park(tool_calls.missing(self._steps, gone[0]))
            return [self._journaled(agent, tool) for tool in tools]

        vars(agent)["get_all_tools"] = get_all_tools

    async def hand_off(self, link: graph.AnyHandoff, ctx: RunContextWrapper[Any], arguments: str) -> graph.AnyAgent:
        team = {agent.name: agent for agent in graph.reachable(self._root)}

        async def work(call: _Call) -> Entry:
            target: graph.AnyAgent = await link.on_invoke_handoff(ctx, arguments)
            if not any(target is each for each in team.values()):
                raise InvalidInput(
                    f'The handoff "{link.tool_name}" leads to an agent "{target.name}" that the next turn could not '
                    "find. Make that agent once, and list it in an agent's handoffs, with is_enabled=False if need be."
                )
            return {"result": {"ending": "returned", "value": target.name}}

        call_id = next(call["call_id"] for call in self.calls if call["name"] == link.tool_name)
        result = (await self._perform(link.tool_name, call_id, work))["result"]
        return team[result["value"] if result["ending"] == "returned" else link.agent_name]

    def _journaled(self, agent: graph.AnyAgent, tool: Tool) -> Tool:
        graph.check_tool(tool)
        if not isinstance(tool, FunctionTool):
            return tool

        async def invoke(ctx: ToolContext[Any], arguments: str) -> Any:
            return await self._call(agent, tool, ctx, self.edits.get(ctx.tool_call_id, arguments))

        def show_edits(data: ToolInputGuardrailData) -> ToolGuardrailFunctionOutput:
            if (edited := self.edits.get((ctx := data.context).tool_call_id)) and ctx.tool_call:
                ctx.tool_arguments = edited
                if not graph.inside(tool):  # The SDK knows an inner run by the identity of its call.
                    ctx.tool_call = ctx.tool_call.model_copy(update={"arguments": edited})
            return ToolGuardrailFunctionOutput.allow()

        twin = copy.copy(tool)
        # The time limit moves inside the step, so that a time-out is stored like any result.
        twin.on_invoke_tool, twin.timeout_seconds, twin.needs_approval = invoke, None, _approval_rule(tool)
        if self.edits:
            twin.tool_input_guardrails = [ToolInputGuardrail(show_edits), *(tool.tool_input_guardrails or ())]
        return twin

    async def _call(self, agent: graph.AnyAgent, tool: FunctionTool, ctx: ToolContext[Any], arguments: str) -> Any:
        steps, inner, returned = self._steps, graph.inside(tool), []

        async def work(call: _Call) -> Entry:
            config, misuses = noting_errors(self._config, InvalidInput)
            state = copy.deepcopy(call.handle.state)
            ctx.run_config, names = config, {models.name_of(config.model or each.model) for each in inner}
            with nested.counting(ctx, names, steps.meter) as usage:
                returned.append(await _invoke(tool, ctx, arguments, unsafe=call.unsafe))
            if misuses:
                raise misuses[0]
            if inner and returned[0] is None:  # It has stopped for an approval, and the SDK's state holds the rest.
                for field, changed in state_changes(state, call.handle.state, str(call)).items():
                    earlier = self.unfinished.get(field, type(changed)())
                    self.unfinished[field] = earlier | changed if field == "set" else earlier + changed
                return {}
            result = {"ending": "returned"} | results.dump(returned[0], f"The result of the {call}")
            call.marks = {"is_raw": True} if tool.tool_output_guardrails else {}
            return {"result": result} | ({"usage": usage} if usage else {})

        unsafe = any(each.name in steps.limits.unsafe_tools for it in inner for each in it.tools)
        entry = await self._perform(tool.name, ctx.tool_call_id, work, tool.timeout_seconds, unsafe)
        if "result" not in entry:
            return None
        ends_runs = agent.tool_use_behavior != "run_llm_again" and (
            agent.output_type or callable(agent.tool_use_behavior)
        )
        is_inspected = bool(ends_runs or tool.tool_output_guardrails or tool.output_json_schema)
        stored = results.load(entry["result"], tool, is_inspected=is_inspected)
        if not returned:
            ctx.usage.add(Usage(**entry.get("usage", {})))
            nested.forget_pause(ctx)
        return returned[0] if returned else stored

    async def _perform(
        self, name: str, call_id: str, work: _Work, seconds: float | None = None, unsafe: bool = False
    ) -> Entry:
        async def work_and_keep_context(call: _Call) -> Entry:
            fields = await work(call)
            if fields and (changes := self._context.changes()):
                delta = deltas.between(self._context_at_start, changes)
                fields["context"] = [self._pauses, len(self._steps.journal.values("context")), delta]
            return fields

        self._catch_up()
        place = next(place for place, call in enumerate(self.calls) if call["call_id"] == call_id)
        call = _Call(
            self._steps, name, str(place), f"{place}.{self._pauses}".removesuffix(".0"), seconds=seconds, unsafe=unsafe
        )
        call.deps, call.body = self._context.value, work_and_keep_context
        call.args = items.arguments_of({"arguments": self.edits.get(call_id, self.calls[place]["arguments"])})
        return await call.perform()

    def _catch_up(self) -> None:
        """Calls share one context, so it goes back to how the last stored call left it before any other goes on."""
        stored = [each for each in self._steps.journal.values("context") if each[0] == self._pauses]
        if stored and not self._has_caught_up:
            self._context.restore(deltas.apply(self._context_at_start, max(stored, key=lambda each: each[1])[2]))
        self._has_caught_up = True


class _Call(tool_calls.ToolStep):
    body: _Work

    async def work(self) -> Entry:
        return await self.body(self)

    def report(self, fields: Entry, seconds: float) -> Changes:
        if "result" not in fields:
            return Changes()
        self.steps.meter.of_framework["tool_calls"] += 1
        return super().report(fields, seconds)


_Work = Callable[[_Call], Awaitable[Entry]]


def noting_errors(config: RunConfig, shape: type[Exception]) -> tuple[RunConfig, list[Exception]]:
    """By default the SDK hides every error of a tool behind one sentence for the model, and ours say what to mend."""
    found: list[Exception] = []

    def note(failure: ToolErrorFormatterArgs[Any]) -> Any:
        found.extend([failure.error] if isinstance(failure.error, shape) else [])
        return config.tool_error_formatter(failure) if config.tool_error_formatter else None

    return replace(config, tool_error_formatter=note), found


async def _invoke(tool: FunctionTool, ctx: ToolContext[Any], arguments: str, *, unsafe: bool) -> Any:
    if tool.timeout_seconds is None:
        return await tool.on_invoke_tool(ctx, arguments)
    if unsafe:
        (tool := copy.copy(tool)).timeout_behavior = "raise_exception"
    try:
        return await invoke_function_tool(function_tool=tool, context=ctx, arguments=arguments)
    except ToolTimeoutError:
        if unsafe:  # Telling the model would invite it to make the call again.
            raise InDoubt from None
        raise


def _approval_rule(tool: FunctionTool) -> Any:
    """The SDK asks a person when validation changes the arguments that a rule would see, but only for its invoker."""
    rule, prepare = tool.needs_approval, getattr(tool.on_invoke_tool, "prepare_arguments", None)

    async def needs_approval(ctx: RunContextWrapper[Any], arguments: dict[str, Any], call_id: str) -> bool:
        assert callable(rule) and prepare
        if (prepared := prepare(json.dumps(arguments), tool.name)) and not prepared.unchanged:
            return True
        verdict: Any = rule(ctx, arguments, call_id)
        return bool(await verdict if inspect.isawaitable(verdict) else verdict)

    return needs_approval if callable(rule) and prepare else rule
