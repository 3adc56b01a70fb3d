"""A scripted model, so that the example needs no API key."""

import asyncio
import json
import re

from pydantic_ai.models.function import DeltaToolCall, FunctionModel

GREETING = (
    "I am a scripted model, and I write slowly so that you can try things meanwhile: reload this page, press Stop, "
    'or kill the worker. You can also ask me for your orders, or say "refund order 1".'
)


async def respond(messages, _):
    last = messages[-1].parts[-1]
    said = str(last.content) if last.part_kind == "user-prompt" else ""
    if found := re.search(r"refund\D*(\d+)", said, re.IGNORECASE):
        yield {0: DeltaToolCall("refund", json.dumps({"order": int(found[1])}))}
    elif "order" in said.lower():
        yield {0: DeltaToolCall("list_orders", "{}")}
    else:
        for word in re.findall(r"\S+\s*", GREETING if said else f"Here is what I have: {last.content}"):
            await asyncio.sleep(0.2)
            yield word


model = FunctionModel(stream_function=respond, model_name="scripted")
