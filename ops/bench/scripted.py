"""The agent that every contestant runs. Its model is scripted, so the figures hold no provider's client."""

import base64
import os
from collections.abc import Awaitable, Callable, Sequence

from pydantic_ai import Agent, ModelMessage, ModelResponse, RequestUsage, TextPart, ToolCallPart, ToolReturnPart
from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.models.function import AgentInfo, FunctionModel

NAME = "scripted"
PAGE_BYTES = 2048


async def fetch(page: int) -> str:
    """Fetch one page."""
    # Random, so that neither compression nor storing by content can shrink it.
    return base64.b64encode(os.urandom(PAGE_BYTES * 3 // 4)).decode()


async def scripted_model(messages: list[ModelMessage], _info: AgentInfo) -> ModelResponse:
    """The prompt is the number of turns. Each calls the tool once, but for the last, which answers."""
    turn, turns = (len(messages) + 1) // 2, int(messages[0].parts[-1].content)
    # Without a usage, FunctionModel would estimate one from the whole history in every turn.
    usage = RequestUsage(input_tokens=500 * turn, output_tokens=20)
    if turn < turns:
        return ModelResponse([ToolCallPart("fetch", {"page": turn})], usage=usage)
    pages = [part.content for message in messages for part in message.parts if isinstance(part, ToolReturnPart)]
    return ModelResponse([TextPart(f"Read {sum(map(len, pages))} bytes")], usage=usage)


def expected_answer(turns: int) -> str:
    return f"Read {(turns - 1) * PAGE_BYTES} bytes"


def build_agent(
    tool: Callable[[int], Awaitable[str]] = fetch, capabilities: Sequence[AbstractCapability[None]] = ()
) -> Agent[None, str]:
    return Agent(FunctionModel(scripted_model, model_name=NAME), name=NAME, tools=[tool], capabilities=capabilities)


agent = build_agent()
