"""The agents that an agent leads to, and the copies of them that one turn runs."""

from __future__ import annotations

import asyncio
import copy
from collections.abc import Awaitable, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import fields
from functools import partial
from typing import Any

import agents
from agents import Agent, FunctionTool, Handoff, RunConfig, RunContextWrapper, Runner, RunState, Tool, UserError
from agents.tool import get_function_tool_origin

from turnkeeper.errors import InvalidInput

AnyAgent = Agent[Any]
AnyHandoff = Handoff[Any, Any]

_HOSTED = (
    agents.CodeInterpreterTool,
    agents.FileSearchTool,
    agents.HostedMCPTool,
    agents.ImageGenerationTool,
    agents.ProgrammaticToolCallingTool,
    agents.ToolSearchTool,
    agents.WebSearchTool,
)
_targets: dict[int, tuple[object, AnyAgent | None]] = {}
"""By the id of a handoff or a tool, which is kept so that nothing else gets that id."""


def reachable(root: AnyAgent, *, through_tools: bool = False) -> list[AnyAgent]:
    found = [root]
    for agent in found:
        for target in map(target_of, (*agent.handoffs, *(agent.tools if through_tools else ()))):
            if target and not any(target is seen for seen in found):
                found.append(target)
    return found


def inside(tool: Tool) -> list[AnyAgent]:
    """The agents that may run within one call of this tool."""
    return reachable(target, through_tools=True) if (target := target_of(tool)) else []


def target_of(link: AnyAgent | AnyHandoff | Tool) -> AnyAgent | None:
    if isinstance(link, Agent):
        return link
    origin = get_function_tool_origin(link) if isinstance(link, FunctionTool) else None
    if not (name := link.agent_name if isinstance(link, Handoff) else origin and origin.agent_name):
        return None
    if id(link) not in _targets:
        with ThreadPoolExecutor(1) as thread:
            _targets[id(link)] = link, thread.submit(asyncio.run, _look_up(link, name)).result()
    return _targets[id(link)][1]


async def _look_up(link: AnyHandoff | Tool, name: str) -> AnyAgent | None:
    """The SDK shows only the name of a target. It gives out the agent itself when it restores a run of that name."""
    holder: AnyAgent = Agent(f"before {name}")
    holder.handoffs, holder.tools = ([link], []) if isinstance(link, Handoff) else ([], [link])
    stand_in: RunState[Any] = RunState(RunContextWrapper(None), "", Agent(name), max_turns=1)
    try:
        state = await RunState.from_json(holder, stand_in.to_json())
    except UserError:
        return None
    result = Runner.run_streamed(holder, state, run_config=RunConfig(tracing_disabled=True))
    result.cancel()  # Before its task has begun, so nothing of the agent runs.
    return result.current_agent


def check(root: AnyAgent, unsafe: Sequence[str]) -> None:
    """Refuse what could not be resumed, or would be repeated or shared in silence."""
    team = reachable(root)
    names = [agent.name for agent in team]
    for agent in team:
        if names.count(agent.name) > 1:
            raise InvalidInput(f'A run resumes at its agent by name, and two are named "{agent.name}". Rename one.')
        for tool in agent.tools:
            check_tool(tool)
            if nested := next((each for each in inside(tool) if each.mcp_servers), None):
                raise InvalidInput(
                    f'The agent "{nested.name}" has MCP servers and runs inside the tool "{tool.name}", where a run '
                    "cannot have sessions of its own. Hand off to it, or call it from a function tool with run_child."
                )
    everyone = reachable(root, through_tools=True)
    known = {tool.name for agent in everyone for tool in agent.tools} | {
        name for it in team for name in handoffs_of(it)
    }
    if (unknown := set(unsafe) - known) and not any(agent.mcp_servers for agent in team):
        raise InvalidInput(f'unsafe_to_repeat names "{min(unknown)}", and the tools are: {", ".join(sorted(known))}.')


def handoffs_of(agent: AnyAgent) -> list[str]:
    """As the model calls them."""
    return [it.tool_name if isinstance(it, Handoff) else Handoff.default_tool_name(it) for it in agent.handoffs]


def check_tool(tool: Tool) -> None:
    is_hosted_shell = isinstance(tool, agents.ShellTool) and tool.executor is None
    if not (is_hosted_shell or isinstance(tool, (FunctionTool, *_HOSTED))):
        raise InvalidInput(
            f'The calls of the {type(tool).__name__} "{tool.name}" cannot be stored, so a crash would repeat them. '
            "Offer the same work as a @function_tool."
        )


def copies(
    root: AnyAgent, hand_off: Callable[[AnyHandoff, RunContextWrapper[Any], str], Awaitable[AnyAgent]] | None = None
) -> dict[str, AnyAgent]:
    """By name. They hand off to each other, through `hand_off` where the user's code may run on the way."""
    team = {agent.name: copy.copy(agent) for agent in reachable(root)}

    async def invoke(link: AnyHandoff, ctx: RunContextWrapper[Any], arguments: str) -> AnyAgent:
        target = await (hand_off(link, ctx, arguments) if hand_off else link.on_invoke_handoff(ctx, arguments))
        return team[target.name]

    def relinked(link: AnyAgent | AnyHandoff) -> AnyAgent | AnyHandoff:
        if isinstance(link, Agent):
            return team[link.name]
        # Only a handoff that the SDK has made tells `RunState.from_json` where it leads.
        made = agents.handoff(team[link.agent_name]) if target_of(link) else copy.copy(link)
        for field in fields(Handoff):
            if not field.name.startswith("_"):
                setattr(made, field.name, getattr(link, field.name))
        made.on_invoke_handoff = partial(invoke, link)
        return made

    for agent in team.values():
        agent.handoffs = [*map(relinked, agent.handoffs)]
    return team
