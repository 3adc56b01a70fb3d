"""An agent with real tools on a scripted model. The prompt is the script: a list of turns, each a list of calls."""

import asyncio
import json
import os
import signal
import time

from pydantic_ai import Agent, CallDeferred, ModelResponse, TextPart, ToolCallPart
from pydantic_ai.exceptions import ModelHTTPError
from pydantic_ai.models.function import DeltaToolCall, FunctionModel
from pydantic_ai.usage import RequestUsage

from support.probe import Probe
from turnkeeper import TurnkeeperError
from turnkeeper_workers import (
    UNSAFE_TO_REPEAT,
    Child,
    ChildFailed,
    current_call,
    receive,
    run_child,
    sleep,
    start_child,
)


def script(*turns, name=""):
    return json.dumps({"turns": turns, "name": name})


def call(label, tool="work", **arguments):
    return {"tool": tool, "arguments": {"label": label, **arguments}}


def model(**behaviour):
    """In a turn: the model waits at a `gate`, or gives an HTTP `status` its first few `times` or `until` a gate."""
    return {"model": behaviour}


async def respond(messages, info):
    probe = Probe()
    plan = json.loads(next(part.content for part in messages[0].parts if part.part_kind == "user-prompt"))
    number = 1 + sum(isinstance(message, ModelResponse) for message in messages)
    label = f"{plan['name']}{number}"
    said = [part.content for message in messages for part in message.parts if part.part_kind == "user-prompt"]
    probe.note("request", label, said=said[1:])
    turn = plan["turns"][number - 1] if number <= len(plan["turns"]) else []
    for behaviour in (each["model"] for each in turn if "model" in each):
        await probe.await_gate(behaviour.get("gate"))
        is_over = "until" in behaviour and probe.is_open(behaviour["until"])
        if "status" in behaviour and not is_over and probe.requests[label] <= behaviour.get("times", 1):
            raise ModelHTTPError(
                behaviour["status"], "scripted", behaviour.get("body"), headers=behaviour.get("headers")
            )
    # Every turn reuses the same ids, as some providers do.
    calls = [each for each in turn if "tool" in each]
    parts = [ToolCallPart(each["tool"], each["arguments"], f"call_{place}") for place, each in enumerate(calls)]
    return ModelResponse(parts or [TextPart("done")], usage=RequestUsage(input_tokens=100, output_tokens=10))


async def stream(messages, info):
    """An answer comes in two pieces, and the gate `stream` is between them."""
    for place, part in enumerate((await respond(messages, info)).parts):
        if isinstance(part, TextPart):
            yield "do"
            await Probe().await_gate("stream")
            yield "ne"
        else:
            yield {place: DeltaToolCall(part.tool_name, part.args_as_json_str(), tool_call_id=part.tool_call_id)}


agent = Agent(FunctionModel(respond, stream_function=stream, model_name="scripted"), name="scripted")


def begin(label):
    try:
        call = {"key": current_call().idempotency_key, "run_id": current_call().run_id}
    except TurnkeeperError:  # A plain run
        call = {}
    Probe().note("start", label, **call)


def finish(label):
    Probe().note("finish", label)
    return f"{label} ok"


@agent.tool_plain
async def work(label: str, gate: str | None = None, seconds: float = 0) -> str:
    begin(label)
    await asyncio.sleep(seconds)
    await Probe().await_gate(gate)
    return finish(label)


def work_in_thread(label: str, gate: str | None = None, seconds: float = 0) -> str:
    begin(label)
    time.sleep(seconds)
    Probe().pass_gate(gate)
    return finish(label)


agent.tool_plain(work_in_thread)
agent.tool_plain(name="charge", metadata=UNSAFE_TO_REPEAT)(work)
agent.tool_plain(name="step_by_step", sequential=True)(work)


@agent.tool_plain
async def block_the_loop(label: str, gate: str) -> str:
    return work_in_thread(label, gate)


@agent.tool_plain
async def fail(label: str, unless: str, after: str | None = None, message: str = "the disk is on fire") -> str:
    begin(label)
    while after and after not in Probe().starts:
        await asyncio.sleep(0.01)
    if not Probe().is_open(unless):
        raise OSError(message)
    return finish(label)


@agent.tool_plain
async def kill_the_process(label: str, gate: str | None = None, times: int = 1000) -> str:
    begin(label)
    await Probe().await_gate(gate)
    if Probe().starts[label] <= times:
        os.kill(os.getpid(), signal.SIGKILL)
    return finish(label)


@agent.tool_plain
async def count(label: str, gate: str | None = None) -> int:
    state = current_call().state
    state["count"] = state.get("count", 0) + 1
    await work(label, gate)
    return state["count"]


agent.tool_plain(name="guarded", requires_approval=True)(work)


@agent.tool_plain
def outside(label: str) -> str:
    begin(label)
    raise CallDeferred({"ticket": label})


@agent.tool_plain
async def nap(label: str, seconds: float) -> str:
    begin(label)
    await sleep(seconds)
    return finish(label)


agent.tool_plain(name="unsafe_nap", metadata=UNSAFE_TO_REPEAT)(nap)


@agent.tool_plain
async def listen(label: str, timeout: float | None = None) -> str | None:
    return await receive(label, timeout=timeout)


@agent.tool_plain
async def delegate(
    label: str, prompts: list[str], to: str = "scripted", gate: str | None = None, options: dict | None = None
) -> list:
    async def one(prompt):
        try:
            return (await run_child(to, prompt, **options or {})).output
        except ChildFailed as failure:
            return failure.error.type

    begin(label)
    await Probe().await_gate(gate)
    return await asyncio.gather(*map(one, prompts))


@agent.tool_plain
async def spin_off(label: str, prompt: str) -> str:
    current_call().state[label] = (await start_child(agent, prompt)).id
    return label


@agent.tool_plain
async def collect(label: str) -> str:
    return await Child(current_call().state[label]).result()


@agent.tool_plain
async def descend(label: str, levels: int) -> str:
    if not levels:
        return "bottom"
    return (await run_child(agent, script([call(label, "descend", levels=levels - 1)]))).output
