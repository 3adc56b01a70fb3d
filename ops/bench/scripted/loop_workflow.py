"""The agent's loop as a workflow that returns `Continue` after each turn."""

from turnkeeper_workers import Continue, step, workflow

from scripted import NAME
from scripted.bare_sdk import Message, ask, call_tool, opening


@workflow(name=NAME)
async def agent(messages: str | list[Message]) -> str | Continue:
    if isinstance(messages, str):
        messages = opening(messages)
    reply = await step("model", ask, messages)
    if "tool_calls" not in reply:
        return reply["content"]
    return Continue([*messages, reply, await step("tool", call_tool, reply)])
