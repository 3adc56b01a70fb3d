"""The same agent in each framework. A worker imports only those that its soak uses."""

from openai import AsyncOpenAI
from turnkeeper_workers import UNSAFE_TO_REPEAT, AgentConfig

from . import model
from .tools import GUARDED, TOOLS, UNSAFE


def openai_client():
    return AsyncOpenAI(base_url=model.URL, api_key=model.KEY, http_client=model.http_client(), max_retries=0)


def pydantic_ai(name):
    from pydantic_ai import Agent, Tool
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    def tool(function):
        metadata = UNSAFE_TO_REPEAT if function.__name__ in UNSAFE else None
        return Tool(function, requires_approval=function.__name__ in GUARDED, metadata=metadata)

    chat = OpenAIChatModel(model.NAME, provider=OpenAIProvider(openai_client=openai_client()))
    return Agent(chat, name=name, tools=[*map(tool, TOOLS)])


def openai_agents(name):
    from agents import Agent, OpenAIChatCompletionsModel, function_tool, set_tracing_disabled

    set_tracing_disabled(True)  # It would call OpenAI.
    tools = [function_tool(each, needs_approval=each.__name__ in GUARDED) for each in TOOLS]
    agent = Agent(name, model=OpenAIChatCompletionsModel(model.NAME, openai_client()), tools=tools)
    return AgentConfig(agent, unsafe_to_repeat=UNSAFE)


def langgraph(name):
    from langchain.agents import create_agent
    from langchain.agents.middleware import HumanInTheLoopMiddleware
    from langchain_openai import ChatOpenAI

    options = {"max_retries": 0, "stream_usage": True, "http_async_client": model.http_client()}
    chat = ChatOpenAI(model=model.NAME, base_url=model.URL, api_key=model.KEY, **options)
    graph = create_agent(chat, TOOLS, name=name, middleware=[HumanInTheLoopMiddleware(dict.fromkeys(GUARDED, True))])
    return AgentConfig(graph, unsafe_to_repeat=UNSAFE)


def workflow(name):
    from .loop import agent_loop

    return AgentConfig(agent_loop(openai_client()), name=name)


BUILDERS = {each.__name__: each for each in (pydantic_ai, openai_agents, langgraph, workflow)}
