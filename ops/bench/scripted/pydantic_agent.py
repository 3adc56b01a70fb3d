"""The agent in Pydantic AI."""

from collections.abc import Awaitable, Callable, Sequence

from pydantic_ai import Agent, ModelRequestContext, RunContext, Tool, UsageLimits
from pydantic_ai.capabilities import AbstractCapability, Hooks
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

from scripted import DEPS, MODEL, NAME, Deps, client_options, log


async def fetch(context: RunContext[Deps], page: int) -> str:
    """Fetch one page."""
    return await context.deps.fetch(page)


async def instructions(context: RunContext[Deps]) -> str:
    return context.deps.instructions


async def log_request(context: RunContext[Deps], request: ModelRequestContext) -> ModelRequestContext:
    log.debug("A request for %s", context.deps.account)
    return request


def build_agent(
    tool: Callable[[RunContext[Deps], int], Awaitable[str]] | Tool[Deps] = fetch,
    capabilities: Sequence[AbstractCapability[Deps]] = (),
    name: str = NAME,
) -> Agent[Deps, str]:
    return Agent(
        OpenAIChatModel(MODEL, provider=OpenAIProvider(**client_options())),
        name=name,
        deps_type=Deps,
        instructions=instructions,
        tools=[tool],
        capabilities=[Hooks(before_model_request=log_request), *capabilities],
    )


async def ask(agent: Agent[Deps, str], prompt: str) -> str:
    return (await agent.run(prompt, deps=DEPS, usage_limits=UsageLimits(request_limit=None))).output


agent = build_agent()
