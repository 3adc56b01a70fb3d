"""An agent loop on a bare provider SDK, with no framework. Each turn is one task.

    turnkeeper run examples/agent_loop.py "How many words are in README.md?"
    MODEL=gpt-6.1-sol OPENAI_API_KEY=... turnkeeper run examples/agent_loop.py "How many words are in README.md?"

The tool is real. The model is scripted unless MODEL names a real one.
"""

import asyncio
import json
import os
from pathlib import Path

import scripted_openai
from openai import OpenAI

from turnkeeper_workers import Continue, current_call, step, workflow

MODEL = os.environ.get("MODEL")
# Turnkeeper waits out a 429 or a 5xx itself, and holds no worker meanwhile.
client = OpenAI(max_retries=0) if MODEL else scripted_openai.client()

PARAMETERS = {"type": "object", "properties": {"path": {"type": "string"}}, "required": ["path"]}
TOOLS = [{"type": "function", "function": {"name": "count_words", "parameters": PARAMETERS}}]


def ask(messages: list[dict]) -> dict:
    reply = client.chat.completions.create(model=MODEL or "scripted", messages=messages, tools=TOOLS)
    used = reply.usage
    current_call().report_usage(
        input_tokens=used.prompt_tokens, output_tokens=used.completion_tokens, model=reply.model
    )
    return reply.choices[0].message.model_dump(exclude_none=True)


def count_words(call: dict) -> dict:
    try:
        content = str(len(Path(json.loads(call["function"]["arguments"])["path"]).read_bytes().split()))
    except OSError as error:
        content = str(error)
    return {"role": "tool", "tool_call_id": call["id"], "content": content}


@workflow
async def assistant(messages: str | list[dict]) -> str | Continue:
    if isinstance(messages, str):
        messages = [{"role": "user", "content": messages}]
    reply = await step("model", ask, messages)
    if not (calls := reply.get("tool_calls")):
        return reply["content"]
    results = await asyncio.gather(*(step(f"tool {i}", count_words, call) for i, call in enumerate(calls)))
    return Continue([*messages, reply, *results])
