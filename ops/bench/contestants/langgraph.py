"""The same loop on LangGraph. Its PostgreSQL saver stores each model request and tool call before the next begins."""

import uuid
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from typing import Any

from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition

from contestants import Verbs, on_postgres
from script import Script, answer_to, fetch


async def scripted_model(state: Any) -> dict[str, list[AIMessage]]:
    messages = state["messages"]
    turn, script = (len(messages) + 1) // 2, Script.parse(messages[0].content)
    await script.think(turn)
    if turn < script.turns:
        call = {"name": "fetch", "args": {"page": turn}, "id": uuid.uuid4().hex}
        return {"messages": [AIMessage("", tool_calls=[call])]}
    read = sum(len(message.content) for message in messages if isinstance(message, ToolMessage))
    return {"messages": [AIMessage(answer_to(read))]}


@asynccontextmanager
async def serve(url: str, state: type = MessagesState) -> AsyncIterator[Verbs]:
    builder = StateGraph(state)
    builder.add_node("model", scripted_model)
    builder.add_node("tools", ToolNode([fetch]))
    builder.add_edge(START, "model")
    builder.add_conditional_edges("model", tools_condition)
    builder.add_edge("tools", "model")

    async def run(prompt: str) -> str:
        steps = 2 * Script.parse(prompt).turns + 1
        config = {"configurable": {"thread_id": uuid.uuid4().hex}, "recursion_limit": steps}
        final = await graph.ainvoke({"messages": [HumanMessage(prompt)]}, config, durability="sync")
        return final["messages"][-1].content

    # A pool would gain nothing, since the saver holds one lock round every use of the database.
    async with AsyncPostgresSaver.from_conn_string(url) as saver:
        await saver.setup()
        graph = builder.compile(checkpointer=saver)
        yield {"run": run}


enter = partial(on_postgres.enter, "langgraph")
