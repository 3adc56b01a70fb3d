"""The same agent as a workflow, on OpenAI's SDK alone."""

import asyncio
import json

from turnkeeper_workers import Continue, approval, current_call, step, workflow

from turnkeeper import TurnkeeperError

from . import model
from .tools import GUARDED, TOOLS, UNSAFE, decline

_BY_NAME = {tool.__name__: tool for tool in TOOLS}


def agent_loop(client):
    async def ask(messages: list[dict]) -> dict:
        if not json.loads(messages[0]["content"])["stream"]:
            reply = await client.chat.completions.create(model=model.NAME, messages=messages)
            return reply.choices[0].message.to_dict()
        text, calls = "", []
        async for chunk in await client.chat.completions.create(model=model.NAME, messages=messages, stream=True):
            for choice in chunk.choices:
                current_call().stream(piece := choice.delta.content or "")
                text += piece
                calls += [call.to_dict() for call in choice.delta.tool_calls or ()]
        return {"role": "assistant", "content": text, "tool_calls": calls}

    @workflow
    async def loop(given: str | list[dict]):
        messages = [{"role": "user", "content": given}] if isinstance(given, str) else given
        reply = await step("ask", ask, messages)
        if not reply.get("tool_calls"):
            return reply["content"]
        return Continue([*messages, reply, *await asyncio.gather(*map(_make, reply["tool_calls"]))])

    return loop


async def _make(asked):
    name, call = asked["function"]["name"], json.loads(asked["function"]["arguments"])["call"]
    is_allowed = name not in GUARDED or await approval("Do it?", details={"call": call}, step=f"may {asked['id']}")
    tool, is_unsafe = (_BY_NAME[name], name in UNSAFE) if is_allowed else (decline, False)
    try:
        result = await step(asked["id"], tool, call=call, unsafe_to_repeat=is_unsafe)
    except TurnkeeperError as denial:  # An operator's. The checker objects to any other text.
        result = str(denial)
    return {"role": "tool", "tool_call_id": asked["id"], "content": result}
