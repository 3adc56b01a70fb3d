import asyncio

from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain.agents.structured_output import ProviderStrategy
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command
from openai import DefaultAsyncHttpxClient
from pydantic_core import to_jsonable_python

from support.frameworks import INSTRUCTIONS, fastmcp_client
from turnkeeper_workers import AgentConfig


def chat_model(url, api_key="scripted", **options):
    """LangChain would share one HTTP client between all event loops."""
    options = {"max_retries": 0, "stream_usage": True, "http_async_client": DefaultAsyncHttpxClient()} | options
    return ChatOpenAI(model="gpt-4o", base_url=url, api_key=api_key, **options)


def build(url, tools=(), name="agent", output_type=None, guarded=(), unsafe=(), api_key="scripted"):
    graph = create_agent(
        chat_model(url, api_key),
        tools,
        name=name,
        system_prompt=INSTRUCTIONS,
        middleware=[HumanInTheLoopMiddleware(dict.fromkeys(guarded, True))] if guarded else [],
        response_format=output_type and ProviderStrategy(output_type),
    )
    names = [getattr(tool, "__name__", None) for tool in tools]
    return AgentConfig(graph, unsafe_to_repeat=[name for name in unsafe if name in names])


def with_mcp(url, tools, server, is_shared=False):
    from langchain.mcp import MCPAdapter

    async def listed():
        found = await adapter.list_tools()
        await adapter.client.close()
        return found

    adapter = MCPAdapter(fastmcp_client(server))
    graph = build(url, [*tools, *asyncio.run(listed())], guarded=["guarded"]).agent
    return AgentConfig(graph, shared_sessions=[adapter] * is_shared)


async def plain(agent, prompt):
    graph, config = agent.agent.copy({"checkpointer": InMemorySaver()}), {"configurable": {"thread_id": "plain"}}
    output = await graph.ainvoke({"messages": [("user", prompt)]}, config)
    while "__interrupt__" in output:
        decisions = [{"type": "approve"} for _ in output["__interrupt__"][0].value["action_requests"]]
        output = await graph.ainvoke(Command(resume={"decisions": decisions}), config)
    return answer(to_jsonable_python(output))


def answer(output):
    return output.get("structured_response") or output["messages"][-1]["content"]
