"""GPT-4o's recorded conversations, replayed by a scripted server to LangChain's own client."""

import asyncio

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.tools import StructuredTool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

from support.airline import CHANGES, CONVERSATIONS, NAMES, sample
from support.frameworks.langgraph import answer, chat_model
from support.provider import completion, serving

pytestmark = pytest.mark.skipif(not CONVERSATIONS, reason="the recordings are not here")


class Replay:
    """Gives the recorded responses and results in their order, and notes what it was sent and asked to do."""

    def __init__(self, recorded):
        self.recorded, self.sent, self.called = recorded, [], []

    def respond(self, body):
        self.sent.append({name: value for name, value in body.items() if not name.startswith("stream")})
        end = {"role": "assistant", "content": "(the recording ends)"}
        return completion([*self.of("assistant"), end][len(self.sent) - 1], "gpt-4o")

    def graph(self, url):
        def tool(name):
            async def work(**arguments):
                self.called.append((name, arguments))
                return self.of("tool")[len(self.called) - 1]["content"]

            return StructuredTool(name=name, description=name, args_schema={"type": "object"}, coroutine=work)

        asking, policy = HumanInTheLoopMiddleware(dict.fromkeys(CHANGES, True)), self.recorded[0]["content"]
        return create_agent(
            chat_model(url), [*map(tool, NAMES)], name="airline", system_prompt=policy, middleware=[asking]
        )

    def of(self, role):
        return [message for message in self.recorded if message["role"] == role]


@pytest.mark.parametrize("number", sample(2))
def test_a_chat_sends_what_a_thread_of_plain_runs_does(client, make_stepper, finish, number):
    plain, durable = Replay(CONVERSATIONS[number]), Replay(CONVERSATIONS[number])
    first, *lines = (message["content"] for message in plain.of("user"))

    async def converse(graph):
        config = {"configurable": {"thread_id": "plain"}}
        for line in (first, *lines):
            output = await graph.ainvoke({"messages": [("user", line)]}, config)
            while "__interrupt__" in output:
                output = await graph.ainvoke(Command(resume={"decisions": [{"type": "approve"}]}), config)
        return output["messages"][-1].content

    with serving(plain.respond) as url:
        expected = asyncio.run(converse(plain.graph(url).copy({"checkpointer": InMemorySaver()})))
    with serving(durable.respond) as url:
        run = client.start("airline", first, chat=True, stream=bool(number % 2))
        stepper = make_stepper(durable.graph(url), remember=True)
        for line in lines:
            finish(stepper, run).send(line)
        finish(stepper, run).send(end=True)
        finish(stepper, run)

    assert (answer(run.result(0)), durable.sent, durable.called) == (expected, plain.sent, plain.called)
    assert (run.usage.requests, run.usage.tool_calls) == (len(plain.sent), len(plain.of("tool")))
