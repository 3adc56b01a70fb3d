"""GPT-4o's recorded conversations, replayed by a scripted server to the OpenAI Agents SDK's own clients."""

import asyncio
from collections import Counter

import agents
import pytest
from agents import Agent, FunctionTool
from openai import AsyncOpenAI

from support.airline import CONVERSATIONS, sample
from support.frameworks import openai_agents
from support.provider import serving

pytestmark = pytest.mark.skipif(not CONVERSATIONS, reason="the recordings are not here")


class Replay:
    """Gives the recorded responses and results in their order, and notes what it was sent and asked to do."""

    def __init__(self, recorded, unique_after):
        """The recordings reuse ids. They are numbered, if the earlier use follows the last message of this role."""
        self.recorded, self.sent, self.called, self.responses = recorded, [], [], []
        uses, recent = Counter(), set()
        for message in [*recorded, {"role": "assistant", "content": "(the recording ends)"}]:
            recent, calls = set() if message["role"] == unique_after else recent, []
            for call in message.get("tool_calls") or ():
                uses[call_id := call["id"]] += 1
                number = f"_{uses[call_id]}" if call_id in recent else ""
                calls.append((call_id + number, call["function"]["name"], call["function"]["arguments"]))
                recent.add(call_id)
            self.responses += [(message.get("content"), calls)] if message["role"] == "assistant" else []

    def respond(self, body):
        self.sent.append({name: value for name, value in body.items() if not name.startswith("stream")})
        return openai_agents.reply(body, *self.responses[len(self.sent) - 1], len(self.sent))

    def agent(self, url, api):
        async def invoke(ctx, arguments):
            self.called.append((ctx.tool_name, arguments))
            return self.of("tool")[len(self.called) - 1]["content"]

        def tool(name):
            is_a_change = name.startswith(("book_", "cancel_", "update_", "send_"))
            return FunctionTool(
                name, name, {"type": "object"}, invoke, strict_json_schema=False, needs_approval=is_a_change
            )

        tools = [*map(tool, sorted({each["name"] for each in self.of("tool")}))]
        model = api("gpt-4o", AsyncOpenAI(base_url=url, api_key="scripted"))
        return Agent("airline", instructions=self.recorded[0]["content"], model=model, tools=tools)

    def of(self, role):
        return [message for message in self.recorded if message["role"] == role]


@pytest.mark.parametrize("number", sample(4))
def test_a_chat_sends_what_a_loop_of_plain_runs_does(client, make_stepper, finish, number):
    # The SDK refuses an id that one of its runs has used, and garbles the history if an earlier run has.
    plain, durable = Replay(CONVERSATIONS[number], "system"), Replay(CONVERSATIONS[number], "user")
    first, *lines = (message["content"] for message in plain.of("user"))
    api = (agents.OpenAIResponsesModel, agents.OpenAIChatCompletionsModel)[number % 2]

    async def converse(agent, history):
        for line in (first, *lines):
            result = await openai_agents.run(agent, [*history, {"content": line, "role": "user"}], max_turns=None)
            history = result.to_input_list()
        return result.final_output

    with serving(plain.respond) as url:
        answer = asyncio.run(converse(plain.agent(url, api), []))
    with serving(durable.respond) as url:
        run = client.start("airline", first, chat=True, stream=number % 4 > 1)
        stepper = make_stepper(durable.agent(url, api))
        for line in lines:
            finish(stepper, run).send(line)
        finish(stepper, run).send(end=True)
        finish(stepper, run)

    assert (run.result(0), durable.sent, durable.called) == (answer, plain.sent, plain.called)
    assert (run.usage.requests, run.usage.tool_calls) == (len(plain.sent), len(plain.of("tool")))
