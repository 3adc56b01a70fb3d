"""The two steps of the agent's loop on OpenAI's own SDK, with no framework."""

import json
from typing import Any

from openai import AsyncOpenAI

from scripted import DEPS, MODEL, client_options

Message = dict[str, Any]

_PARAMETERS = {"type": "object", "properties": {"page": {"type": "integer"}}, "required": ["page"]}
_TOOLS = [{"type": "function", "function": {"name": "fetch", "parameters": _PARAMETERS}}]

_client = AsyncOpenAI(**client_options())


def opening(prompt: str) -> list[Message]:
    return [{"role": "system", "content": DEPS.instructions}, {"role": "user", "content": prompt}]


async def ask(messages: list[Message]) -> Message:
    reply = await _client.chat.completions.create(model=MODEL, messages=messages, tools=_TOOLS)
    return reply.choices[0].message.model_dump(exclude_none=True)


async def call_tool(reply: Message) -> Message:
    [call] = reply["tool_calls"]
    page = await DEPS.fetch(**json.loads(call["function"]["arguments"]))
    return {"role": "tool", "tool_call_id": call["id"], "content": page}
