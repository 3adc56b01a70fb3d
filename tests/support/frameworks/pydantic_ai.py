from pydantic_ai import Agent, NativeOutput, Tool
from pydantic_ai.capabilities import HandleDeferredToolCalls
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider
from pydantic_core import to_jsonable_python

from support.frameworks import INSTRUCTIONS, fastmcp_client
from turnkeeper_workers import UNSAFE_TO_REPEAT, AgentConfig


def build(url, tools=(), name="agent", output_type=None, guarded=(), unsafe=(), api_key="scripted", **options):
    def tool(function):
        metadata = UNSAFE_TO_REPEAT if function.__name__ in unsafe else None
        return Tool(function, requires_approval=function.__name__ in guarded, metadata=metadata)

    model = OpenAIChatModel("gpt-4o", provider=OpenAIProvider(base_url=url, api_key=api_key))
    output = NativeOutput(output_type) if output_type else str
    return Agent(model, name=name, instructions=INSTRUCTIONS, tools=[*map(tool, tools)], output_type=output, **options)


def with_mcp(url, tools, server, is_shared=False):
    from pydantic_ai.mcp import MCPToolset

    toolset = MCPToolset(fastmcp_client(server))
    return AgentConfig(
        build(url, tools, guarded=["guarded"], toolsets=[toolset]), shared_sessions=[toolset] * is_shared
    )


async def plain(agent, prompt):
    approving = HandleDeferredToolCalls(lambda ctx, deferred: deferred.build_results(approve_all=True))
    return to_jsonable_python((await agent.run(prompt, capabilities=[approving])).output)


def answer(output):
    return output
