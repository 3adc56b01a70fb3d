"""The recorded airline conversations, and an agent whose tools answer as they did then."""

import json
import os
import random

from pydantic_ai import Agent, RunContext, Tool
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

from support.probe import Probe
from support.processes import ROOT

DATA = ROOT.parent / "shared/data/airline-conversations.json"
CONVERSATIONS = [each["messages"] for each in json.loads(DATA.read_text())] if DATA.exists() else []


def sample(size):
    """The numbers of a seeded few, or of all with RECORDINGS=all."""
    every = range(len(CONVERSATIONS))
    return every if os.environ.get("RECORDINGS") == "all" else random.Random(0).sample(every, min(size, len(every)))


def recorded_tool(name, **options):
    def answer(ctx: RunContext, **arguments):
        """The result that follows the model's latest message in the recording."""
        responses = sum(message.kind == "response" for message in ctx.messages)
        conversation = CONVERSATIONS[ctx.deps]
        place = [place for place, message in enumerate(conversation) if message["role"] == "assistant"][responses - 1]
        Probe().note("start", f"{ctx.deps}:{responses}")
        assert json.loads(conversation[place]["tool_calls"][0]["function"]["arguments"]) == arguments
        return conversation[place + 1]["content"]

    tool = Tool.from_schema(answer, name, name, {"type": "object", "additionalProperties": True}, takes_ctx=True)
    vars(tool).update(options)
    return tool


NAMES = sorted({message["name"] for messages in CONVERSATIONS for message in messages if message["role"] == "tool"})


def airline_agent(name, tools):
    provider = OpenAIProvider(base_url=os.environ.get("AIRLINE_URL", "http://127.0.0.1:1"), api_key="scripted")
    policy = CONVERSATIONS[0][0]["content"] if CONVERSATIONS else None
    return Agent(
        OpenAIChatModel("gpt-4o", provider=provider), name=name, instructions=policy, deps_type=int, tools=tools
    )


CHANGES = [name for name in NAMES if name.startswith(("book_", "cancel_", "update_", "send_"))]

agent = airline_agent("airline", [recorded_tool(name) for name in NAMES])
careful = airline_agent("careful", [recorded_tool(name, requires_approval=name in CHANGES) for name in NAMES])
