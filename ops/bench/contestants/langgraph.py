"""The same loop on LangGraph. Its PostgreSQL saver stores each model request and tool call before the next begins."""

import uuid
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial

from langchain_core.messages import HumanMessage
from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver
from langgraph.graph import MessagesState

from contestants import Verbs, on_postgres
from scripted import DEPS
from scripted.langgraph_agent import build_graph


@asynccontextmanager
async def serve(url: str, state: type = MessagesState) -> AsyncIterator[Verbs]:
    async def run(prompt: str) -> str:
        config = {"configurable": {"thread_id": uuid.uuid4().hex}}
        final = await graph.ainvoke({"messages": [HumanMessage(prompt)]}, config, context=DEPS, durability="sync")
        return final["messages"][-1].content

    # A pool would gain nothing, since the saver holds one lock round every use of the database.
    async with AsyncPostgresSaver.from_conn_string(url) as saver:
        await saver.setup()
        graph = build_graph(state, checkpointer=saver)
        yield {"run": run}


enter = partial(on_postgres.enter, "langgraph")
