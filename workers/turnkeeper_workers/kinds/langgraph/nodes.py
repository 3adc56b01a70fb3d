"""A copy of a graph whose nodes and tools are steps, and whose channels all outlast a turn. The graph is unchanged."""

from __future__ import annotations

import asyncio
import copy
import dataclasses
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import partial
from types import MethodType
from typing import Any, TypeGuard

from langchain_core.runnables import Runnable, RunnableConfig
from langchain_core.tools import BaseTool
from langgraph.channels import DeltaChannel, LastValue, UntrackedValue
from langgraph.constants import START
from langgraph.errors import GraphInterrupt
from langgraph.managed.base import ManagedValue
from langgraph.prebuilt import ToolNode
from langgraph.pregel import Pregel

from turnkeeper.encoding import digest, dumps
from turnkeeper.errors import InvalidInput
from turnkeeper_workers.kinds.langgraph import interrupts
from turnkeeper_workers.kinds.langgraph.calls import Attempt, NodeCall, ToolCall, Work, namespace
from turnkeeper_workers.kinds.langgraph.saver import Graph, Level, level
from turnkeeper_workers.steps import context


@dataclass
class _ToolTask:
    """One run of a ToolNode."""

    is_unsafe: bool
    returned: Counter[str] = field(default_factory=Counter)
    calls: list[asyncio.Future[Any]] = field(default_factory=list)


attempt: ContextVar[Attempt] = ContextVar("turnkeeper_attempt")
_tool_task: ContextVar[_ToolTask] = ContextVar("turnkeeper_tool_task")


def durable(graph: Graph) -> Graph:
    """Static breakpoints become approvals, since LangGraph takes every resume as leave to pass one."""
    nodes = {
        name: node if name == START else node.copy({"bound": _Node(graph, name, node.bound)})
        for name, node in graph.nodes.items()
    }
    channels = {name: _lasting(name, channel) for name, channel in graph.channels.items()}
    return graph.copy({"nodes": nodes, "channels": channels, "interrupt_before_nodes": (), "interrupt_after_nodes": ()})


def leaves(graph: Graph) -> Iterator[tuple[str, Any]]:
    """Its nodes and those of its subgraphs, by name."""
    for name, node in graph.nodes.items():
        yield from leaves(node.bound) if _is_subgraph(node.bound) else [(name, node.bound)]


def tools_in(graph: Graph) -> list[BaseTool]:
    return [tool for _, node in leaves(graph) if isinstance(node, ToolNode) for tool in node.tools_by_name.values()]


def tools_of(graph: Graph) -> dict[str, BaseTool]:
    return {tool.name: tool for tool in tools_in(graph)}


def check_unsafe(graph: Graph, names: Collection[str]) -> None:
    known = tools_of(graph).keys() | {name for name, _ in leaves(graph) if name != START}
    if unknown := set(names) - known:
        raise InvalidInput(
            f'unsafe_to_repeat names "{min(unknown)}", which is neither a node of the graph nor a tool of a ToolNode '
            f"in it. It has: {', '.join(sorted(known))}. Name one of those, or use step(..., unsafe_to_repeat=True)."
        )


def _is_subgraph(bound: Any) -> TypeGuard[Graph]:
    return isinstance(bound, Pregel) and bound.checkpointer is not False


class _Node(Runnable[Any, Any]):
    def __init__(self, graph: Graph, name: str, bound: Any) -> None:
        self.name = self._name = name
        self._stops = {
            when: names == "*" or name in names
            for when, names in (("before", graph.interrupt_before_nodes), ("after", graph.interrupt_after_nodes))
        }
        self._bound: Any = bound
        if _is_subgraph(bound):
            self._bound, self._run = durable(bound), self._run_subgraph
        elif isinstance(bound, ToolNode):
            self._bound, self._run = _with_durable_tools(bound), self._run_tools
        else:
            self._run = self._run_node
        # A node's cache is keyed by its function's name.
        function = getattr(bound, "func", None) or getattr(bound, "afunc", None)
        vars(self).update({it: getattr(function, it) for it in ("__module__", "__qualname__") if hasattr(function, it)})

    def invoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        raise NotImplementedError("A turn runs its graph on the event loop.")

    async def ainvoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        assert config
        now, task, path = attempt.get(), namespace(), config["metadata"]["langgraph_path"]
        label = level.get().label + self._name + "".join(f".{it}" for it in path if type(it) is int)
        if self._stops["before"] and task not in now.saver.graphs:
            await interrupts.pass_breakpoint(now.steps, now.saver, "before", self._name, task, input)
        output = await self._run(now, label, partial(self._bound.ainvoke, input, config, **kwargs))
        if self._stops["after"]:
            await interrupts.pass_breakpoint(now.steps, now.saver, "after", self._name, task, output)
        return output

    async def _run_node(self, now: Attempt, label: str, function: Work) -> Any:
        call = NodeCall(now, self._name, label, _task_id(), function)
        call.label = label
        update = await call.update()
        now.saver.journalled.add(_task_id())
        return update

    async def _run_subgraph(self, now: Attempt, label: str, function: Work) -> Any:
        with now.steps.calls.counting():
            await now.saver.save()  # The subgraph's namespace is made from the id of its parent's checkpoint.
        token = level.set(Level(self._bound, f"{label}/"))
        try:
            return await function()
        finally:
            level.reset(token)

    async def _run_tools(self, now: Attempt, label: str, function: Work) -> Any:
        _tool_task.set(task := _ToolTask(self._name in now.steps.limits.unsafe_tools))
        try:
            return await function()
        except Exception:
            # The ToolNode does not wait for its other calls, and a resume would start them a second time.
            endings = await asyncio.gather(*task.calls, return_exceptions=True)
            if sum(isinstance(each, GraphInterrupt) for each in endings) > 1:
                now.saver.refuse(
                    InvalidInput(
                        f'Several calls in the node "{self._name}" have called interrupt(), and LangGraph would mix up '
                        f'their answers. Give each call a task of its own, with Send("{self._name}", [call]), or '
                        "ask with Turnkeeper's approval()."
                    )
                )
            raise


def _task_id() -> str:
    return namespace().rpartition(":")[2]


def _with_durable_tools(node: ToolNode) -> ToolNode:
    """A ToolNode's options cannot be read, so it is copied. Its copy must not keep methods of the original."""
    twin = copy.copy(node)
    tools = {
        name: it.model_copy(update={"ainvoke": partial(_call_tool, it)}) for name, it in node.tools_by_name.items()
    }
    for name, value in vars(node).items():
        if value is node.tools_by_name:
            setattr(twin, name, tools)
        elif isinstance(value, MethodType) and value.__self__ is node:
            setattr(twin, name, MethodType(value.__func__, twin))
    if twin.tools_by_name is not tools:
        raise InvalidInput(f'The tools of the ToolNode "{node.name}" cannot be reached in this version of LangGraph.')
    return twin


async def _call_tool(tool: BaseTool, call: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
    try:
        tool = await attempt.get().sessions.connect(tool)
    except Exception as error:
        attempt.get().saver.refuse(error)
    function = partial(tool.ainvoke, call, config, **kwargs)
    if context.current.get() or not (isinstance(call, dict) and call.get("type") == "tool_call"):
        return await function()  # One tool uses another.
    task = _tool_task.get()
    task.calls.append(making := asyncio.ensure_future(_make(task, tool, call, function)))
    return await making


async def _make(task: _ToolTask, tool: BaseTool, call: dict[str, Any], function: Work) -> Any:
    """Middleware may make a call again: after an error it is the same call, and after a result another."""
    now = attempt.get()
    which = digest(dumps([tool.name, call["id"]]))[:16]
    number, task.returned[which] = task.returned[which], task.returned[which] + 1
    slot = f"{_task_id()} {which} {number}"
    if slot in now.raised:
        now.forget_error(slot)
    made = ToolCall(now, tool.name, call["id"] or which, slot, function, task.is_unsafe)
    made.marks = {"call_id": call["id"], "is_raw": True}  # Middleware may change it. The task's writes have it then.
    made.args = {name: value for name, value in call["args"].items() if name in tool.args}  # Not the injected ones.
    try:
        message = await made.message()
    except Exception:
        task.returned[which] -= 1
        now.raised.update([slot] if "result" in now.steps.journal.get(slot) else [])
        raise
    now.saver.journalled.add(_task_id())
    return message


class Untracked(LastValue[Any]):
    """An UntrackedValue lasts for one `invoke`, which here is many turns. Middleware counts calls in them."""


class _Unguarded(Untracked):
    def update(self, values: Sequence[Any]) -> bool:
        return super().update(values[-1:])


def _lasting(name: str, channel: Any) -> Any:
    if isinstance(channel, UntrackedValue):
        return (Untracked if channel.guard else _Unguarded)(channel.typ, name)
    if isinstance(channel, DeltaChannel):
        whole = copy.copy(channel)
        whole.snapshot_frequency = 1
        return whole
    if type(channel).__name__ == "TranscriptChannel":
        raise InvalidInput(f'The TranscriptChannel "{name}" needs a checkpointer of its own. Use add_messages instead.')
    if not isinstance(channel, type):
        return channel

    class AcrossTurns(ManagedValue[Any]):
        """Such as RemainingSteps."""

        @staticmethod
        def get(scratchpad: Any) -> Any:
            return channel.get(dataclasses.replace(scratchpad, stop=level.get().last_step or scratchpad.stop))

    return AcrossTurns
