"""One `astream` of a graph, with the input and the context that a start stands for."""

from __future__ import annotations

import json
from collections.abc import Mapping
from contextlib import AsyncExitStack, aclosing, suppress
from dataclasses import dataclass, field
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.serde.types import INTERRUPT
from langgraph.errors import GraphDrained
from langgraph.graph.state import CompiledStateGraph
from langgraph.types import Interrupt
from typing_extensions import is_typeddict

from turnkeeper.errors import InvalidInput
from turnkeeper.transcript import Message
from turnkeeper_workers.kinds.config import AgentConfig
from turnkeeper_workers.kinds.deps import open_deps
from turnkeeper_workers.kinds.langgraph import messages
from turnkeeper_workers.kinds.langgraph.saver import Graph


@dataclass
class Ending:
    output: Any = None
    is_drained: bool = False
    interrupts: list[tuple[str, Interrupt]] = field(default_factory=list)
    """Each with the name of the graph's own node from which it came."""
    at_a_breakpoint: bool = False


async def invoke(graph: Graph, input: Any, config: RunnableConfig, *, streams: bool = False, **options: Any) -> Ending:
    """The mode `messages` is what makes models stream."""
    ending, nodes, found = Ending(), dict[str, str](), dict[str, Interrupt]()
    modes: Any = ["values", "updates", "tasks", *(["messages"] if streams else [])]
    chunks: Any = graph.astream(
        input, config, stream_mode=modes, output_keys=graph.output_channels, durability="sync", **options
    )
    try:
        async with aclosing(chunks):
            async for mode, chunk in chunks:
                if mode == "values":
                    ending.output = chunk
                elif mode == "tasks":
                    nodes |= {each["id"]: chunk["name"] for each in chunk.get("interrupts", ())}
                elif mode == "updates" and INTERRUPT in chunk:
                    found |= {each.id: each for each in chunk[INTERRUPT]}
                    ending.at_a_breakpoint = not chunk[INTERRUPT]
    except GraphDrained:
        ending.is_drained = True
    ending.interrupts = [(nodes.get(each.id, graph.get_name()), each) for each in found.values()]
    return ending


def takes_messages(graph: Graph) -> bool:
    if isinstance(graph, CompiledStateGraph):
        return "messages" in graph.builder.schemas[graph.builder.input_schema]
    return False


def first_input(graph: Graph, name: str, given: Mapping[str, Any], history: list[Message]) -> Any:
    prompt, state = given.get("prompt"), given.get("input", {})
    if takes_messages(graph) and isinstance(state, dict):
        said = [*messages.from_transcript(history), *([] if prompt is None else [messages.prompt(prompt)])]
        later = state.get("messages", [])
        return state | {"messages": said + (later if isinstance(later, list) else [later])} if said else state
    if history or given.get("chat"):
        raise InvalidInput(f'The input of "{name}" has no `messages`, so it takes no message_history and no chat.')
    if prompt is None:
        return state
    if not isinstance(graph, CompiledStateGraph):
        return prompt
    with suppress(TypeError, ValueError, RecursionError):  # A command line and a follow-up have only text.
        if isinstance(state := json.loads(prompt), dict):
            return state
    raise InvalidInput(f'The input of "{name}" has no `messages` for a prompt. Start it with input={{...}} instead.')


async def open_context(config: AgentConfig, deps: Any, stack: AsyncExitStack) -> Any:
    shape = config.agent.context_schema
    is_plain = shape is None or deps is None or is_typeddict(shape)
    return await open_deps(config.deps, object if is_plain else shape, deps, stack)
