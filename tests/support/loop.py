"""A hand-written agent loop on OpenAI's client, with the script and the tools of `support.scripted`."""

import asyncio
import functools
import json

from openai import AsyncOpenAI

from support import scripted
from turnkeeper_workers import Continue, current_call, step, workflow

TOOLS = {"work": scripted.work, "work_in_thread": scripted.work_in_thread}


@functools.cache
def client():
    return AsyncOpenAI(api_key="scripted", max_retries=0)


async def ask(messages):
    reply = await client().chat.completions.create(model="scripted", messages=messages)
    current_call().report_usage(input_tokens=reply.usage.prompt_tokens, output_tokens=reply.usage.completion_tokens)
    return reply.choices[0].message.model_dump()


@workflow
async def loop(messages: list[dict]):
    async def use(place, call):
        tool, arguments = TOOLS[call["function"]["name"]], json.loads(call["function"]["arguments"])
        return {"role": "tool", "tool_call_id": call["id"], "content": await step(f"tool {place}", tool, **arguments)}

    reply = await step("model", ask, messages)
    if not reply["tool_calls"]:
        return reply["content"]
    results = await asyncio.gather(*(use(place, call) for place, call in enumerate(reply["tool_calls"])))
    return Continue([*messages, reply, *results])
