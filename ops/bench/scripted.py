"""The agent that every contestant runs. Its model is scripted, so the figures hold no provider's client."""

from collections.abc import Awaitable, Callable, Sequence

from pydantic_ai import (
    Agent,
    ModelMessage,
    ModelResponse,
    RequestUsage,
    TextPart,
    Tool,
    ToolCallPart,
    ToolReturnPart,
    UsageLimits,
)
from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.models.function import AgentInfo, FunctionModel

from script import Script, answer_to, fetch

NAME = "scripted"


async def scripted_model(messages: list[ModelMessage], _info: AgentInfo) -> ModelResponse:
    turn, script = (len(messages) + 1) // 2, Script.parse(messages[0].parts[-1].content)
    await script.think(turn)
    # Without a usage, FunctionModel would estimate one from the whole history in every turn.
    usage = RequestUsage(input_tokens=500 * turn, output_tokens=20)
    if turn < script.turns:
        return ModelResponse([ToolCallPart("fetch", {"page": turn})], usage=usage)
    pages = [part.content for message in messages for part in message.parts if isinstance(part, ToolReturnPart)]
    return ModelResponse([TextPart(answer_to(sum(map(len, pages))))], usage=usage)


def build_agent(
    tool: Callable[[int], Awaitable[str]] | Tool[None] = fetch,
    capabilities: Sequence[AbstractCapability[None]] = (),
    name: str = NAME,
) -> Agent[None, str]:
    return Agent(FunctionModel(scripted_model, model_name=NAME), name=name, tools=[tool], capabilities=capabilities)


async def ask(agent: Agent[None, str], prompt: str) -> str:
    return (await agent.run(prompt, usage_limits=UsageLimits(request_limit=None))).output


agent = build_agent()
