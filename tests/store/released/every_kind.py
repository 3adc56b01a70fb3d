"""Workflows, and one agent in each framework, for the stores after schema 4. As in `agents.py`, change none."""

import json

import agents
import httpx2
import pydantic_ai
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_openai import ChatOpenAI
from openai import AsyncOpenAI
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

from store.released.agents import GATE
from support.probe import Probe
from turnkeeper_workers import Continue, approval, current_call, run_child, step, workflow

AGENTS = {}
FRAMEWORKS = ("pydantic", "openai", "langgraph")
KEY = "cGlubmVkLXN0b3Jlcy1vZi10aGUtdGVzdHMtb25seS4="
"""Of the encrypted store, which holds nothing secret."""
BIG = "big " * 2**12
"""It is a blob, since the worker that stores it has a lower threshold than usual."""
PROMPTS = {
    "Plain": [[("work", "earlier")]],
    "Cut off": [[("work", "earlier")], [("work", "finished"), ("work", "held")], [("work", "later")]],
    "Ask": [[("work", "earlier")], [("guarded", "wanted")]],
    "Next": [[("work", "next")]],
}
"""The calls of each turn before the answer."""

agents.set_tracing_disabled(True)


def respond(request):
    """The scripted model. It answers the last message, with the results since then."""
    messages = [each for each in json.loads(request.content)["messages"] if each["role"] != "system"]
    at = max(at for at, each in enumerate(messages) if each["role"] == "user")
    prompt, done = messages[at]["content"], sum(each["role"] == "assistant" for each in messages[at:])
    Probe().note("request", f"{prompt} {done + 1}", shown=[each["content"] for each in messages if each.get("content")])
    calls = [
        {
            "id": f"{at}_{done}_{label}",
            "type": "function",
            "function": {"name": tool, "arguments": f'{{"label": "{label}"}}'},
        }
        for turn in PROMPTS[prompt][done : done + 1]
        for tool, label in turn
    ]
    said = {"role": "assistant", "content": None if calls else f"{prompt} done", "tool_calls": calls or None}
    choice = {"index": 0, "message": said, "finish_reason": "tool_calls" if calls else "stop"}
    usage = {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110}
    head = {"id": f"{at}_{done}", "object": "chat.completion", "created": 1, "model": "scripted"}
    return httpx2.Response(200, json=head | {"choices": [choice], "usage": usage})


async def work(label: str) -> str:
    """Counts the calls that have finished before it."""
    this = current_call()
    Probe().note("start", label, run=this.run_id, key=this.idempotency_key)
    await Probe().await_gate(GATE if label == "held" else None)
    this.state[label] = True
    return f"{label} ok" if label in ("held", "finished") else f"{label} of {len(this.state)}"


async def guarded(label: str) -> str:
    """Needs an approval."""
    return await work(label)


def build(framework, name):
    http = httpx2.AsyncClient(transport=httpx2.MockTransport(respond))
    client = AsyncOpenAI(api_key="scripted", http_client=http)
    if framework == "pydantic":
        model = OpenAIChatModel("scripted", provider=OpenAIProvider(openai_client=client))
        return pydantic_ai.Agent(model, name=name, tools=[work, pydantic_ai.Tool(guarded, requires_approval=True)])
    if framework == "openai":
        tools = [agents.function_tool(work), agents.function_tool(guarded, needs_approval=True)]
        return agents.Agent(name, model=agents.OpenAIChatCompletionsModel("scripted", client), tools=tools)
    model = ChatOpenAI(model="scripted", api_key="scripted", http_async_client=http)
    return create_agent(model, [work, guarded], name=name, middleware=[HumanInTheLoopMiddleware({"guarded": True})])


async def looping(seen: list[str]) -> list[str]:
    if len(seen) < 3:
        return Continue([*seen, await step("work", work, f"round {len(seen)}")])
    return [*seen, await step("first", work, "finished"), await step("second", streaming)]


async def streaming() -> str:
    current_call().stream("Draft")
    return await work("held")


async def publishing() -> list[object]:
    draft = await run_child("drafter", "Plain", step="draft")
    big = await step("big", make_big)
    return [draft.output, await approval("Publish?", details={"text": draft.output}, step="sign-off"), big == BIG]


async def make_big() -> str:
    await work("big")
    return BIG


for name in (f"{framework}_{state}" for framework in FRAMEWORKS for state in ("cut_off", "asking", "thread")):
    AGENTS[name] = build(name.partition("_")[0], name)
AGENTS |= {name: build("pydantic", name) for name in ("drafter", "limited")}
AGENTS |= {function.__name__: workflow(function) for function in (looping, publishing)}
