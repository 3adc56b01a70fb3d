"""What the soak's workers load: real tools on a scripted model, which each keep their own log.

Every response and result is a token that is made once, so the log shows which attempt a run went on from.
"""

import asyncio
import hashlib
import json
import os
import secrets
import time
from contextlib import contextmanager

from pydantic_ai import Agent, ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel
from turnkeeper_workers import UNSAFE_TO_REPEAT, create_app, current_call, run_child

from support.probe import Probe

from .mutants import MUTANTS
from .scripts import AGENT

if mutant := os.environ.get("SOAK_WITHOUT"):
    MUTANTS[mutant]()

log = Probe()


def tokens(messages):
    for part in (part for message in messages for part in message.parts):
        if part.part_kind == "tool-call":
            yield part.args["call"]["response"]
        elif part.part_kind == "tool-return":
            yield part.content


async def respond(messages, info):
    script = json.loads(messages[0].parts[0].content)
    turn = 1 + sum(isinstance(message, ModelResponse) for message in messages)
    label, step, token = script["label"], script["turns"][turn - 1], secrets.token_hex(6)
    history = hashlib.sha256(repr([*tokens(messages)]).encode()).hexdigest()[:12]
    log.note("request", label, turn=turn, run=messages[0].run_id, history=history, saw=[*tokens(messages[-1:])])
    await asyncio.sleep(step["seconds"])
    log.note("response", label, turn=turn, token=token)
    where = {"label": label, "turn": turn, "response": token}
    calls = [
        ToolCallPart(call["tool"], {"call": call | where | {"place": place}}, f"call_{place}")
        for place, call in enumerate(step["calls"])
    ]
    return ModelResponse(calls or [TextPart(token)])


agent = Agent(FunctionModel(respond, model_name="scripted"), name=AGENT)


@contextmanager
def logged(call):
    where, token = {name: call[name] for name in ("label", "turn", "place")}, secrets.token_hex(6)
    log.note("start", **where, tool=call["tool"], response=call["response"], key=current_call().idempotency_key)
    yield token
    log.note("finish", **where, token=token)


async def work(call: dict) -> str:
    with logged(call) as token:
        await asyncio.sleep(call["seconds"])
    return token


def work_in_thread(call: dict) -> str:
    with logged(call) as token:
        time.sleep(call["seconds"])
    return token


async def delegate(call: dict) -> str:
    # A tool that waits starts from its top at each wake, so the effect that must not repeat comes after the wait.
    await asyncio.gather(*(run_child(agent, json.dumps(child)) for child in call["children"]))
    return await work(call)


for tool in (work, work_in_thread, delegate):
    agent.tool_plain(tool)
agent.tool_plain(name="unsafe", metadata=UNSAFE_TO_REPEAT)(work)
agent.tool_plain(name="guarded", metadata=UNSAFE_TO_REPEAT, requires_approval=True)(work_in_thread)

# An app of its own lets the subprocess of an isolated turn load this module, mutant included.
app = create_app(agents=[agent], allow_repos=json.loads(os.environ["SOAK_REPOS"]))
