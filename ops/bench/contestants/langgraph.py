"""The same loop on LangGraph. Its PostgreSQL saver stores each model request and tool call before the next begins."""

import uuid
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial

from langchain_core.messages import HumanMessage
from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver
from langgraph.graph import MessagesState
from psycopg.rows import dict_row
from psycopg_pool import AsyncConnectionPool

from contestants import Verbs, on_postgres
from load import IN_FLIGHT
from scripted import DEPS
from scripted.langgraph_agent import build_graph


@asynccontextmanager
async def serve(url: str, state: type = MessagesState) -> AsyncIterator[Verbs]:
    async def run(prompt: str) -> str:
        config = {"configurable": {"thread_id": uuid.uuid4().hex}}
        final = await graph.ainvoke({"messages": [HumanMessage(prompt)]}, config, context=DEPS, durability="sync")
        return final["messages"][-1].content

    # On one connection, the saver would make the runs' writes wait for each other.
    options = {"autocommit": True, "prepare_threshold": 0, "row_factory": dict_row}
    async with AsyncConnectionPool(url, max_size=IN_FLIGHT, kwargs=options, open=False) as pool:
        saver = AsyncPostgresSaver(pool)
        await saver.setup()
        graph = build_graph(state, checkpointer=saver)
        yield {"run": run}


enter = partial(on_postgres.enter, "langgraph")
