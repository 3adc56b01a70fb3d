"""The agent in the OpenAI Agents SDK."""

from collections.abc import Awaitable, Callable
from typing import Any

from agents import Agent, AgentHooks, OpenAIChatCompletionsModel, RunContextWrapper, function_tool
from openai import AsyncOpenAI
from turnkeeper_workers import AgentConfig

from scripted import MODEL, NAME, Deps, client_options, log


async def fetch(context: RunContextWrapper[Deps], page: int) -> str:
    """Fetch one page."""
    return await context.context.fetch(page)


class LogRequests(AgentHooks[Deps]):
    async def on_llm_start(self, context: RunContextWrapper[Deps], *_: Any) -> None:
        log.debug("A request for %s", context.context.account)


def build_agent(tool: Callable[[RunContextWrapper[Deps], int], Awaitable[str]] = fetch) -> Agent[Deps]:
    return Agent[Deps](
        NAME,
        model=OpenAIChatCompletionsModel(MODEL, AsyncOpenAI(**client_options())),
        instructions=lambda context, _agent: context.context.instructions,
        tools=[function_tool(tool)],
        hooks=LogRequests(),
    )


def _make_deps(deps: Deps) -> Deps:
    return deps


agent = AgentConfig(build_agent(), deps=_make_deps)
