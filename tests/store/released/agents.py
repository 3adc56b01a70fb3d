"""The agents of the pinned runs, on scripted models. Stored runs depend on them, so add to them and change none."""

import asyncio
import secrets

from pydantic_ai import (
    Agent,
    CompactionPart,
    ModelResponse,
    ModelRetry,
    RequestUsage,
    RunContext,
    RunUsage,
    TextPart,
    Tool,
    ToolCallPart,
)
from pydantic_ai.capabilities import AbstractCapability, CompactionResult
from pydantic_ai.models.function import FunctionModel

from support.probe import Probe
from turnkeeper_workers import UNSAFE_TO_REPEAT, current_call, receive, run_child, sleep

AGENTS = {}
GATE = "upgraded"
"""It is shut while the stores are made, so a call that waits at it is cut off."""
LONG = "é" * 700
"""Long enough to be stored apart from the message or the state that holds it."""


async def begin(ctx, label, held=False):
    this = current_call()
    Probe().note("start", label, run=this.run_id, key=this.idempotency_key, retry=ctx.retry)
    await Probe().await_gate(GATE if held else None)


async def work(ctx: RunContext, label: str, held: bool = False) -> str:
    await begin(ctx, label, held)
    return f"{label} ok"


async def remember(ctx: RunContext, label: str) -> list[str]:
    await begin(ctx, label)
    state = current_call().state
    state["labels"] = [*state.get("labels", []), label]
    return state["labels"]


async def meddle(ctx: RunContext, label: str) -> list[str]:
    ctx.enqueue("Soon", priority="asap")
    ctx.enqueue("When idle", priority="when_idle")
    ctx.usage.incr(RunUsage(input_tokens=5000))
    return await remember(ctx, label)


async def flaky(ctx: RunContext, label: str, held: bool = False) -> int:
    await begin(ctx, label, held)
    if ctx.retry < 3:
        raise ModelRetry("Again")
    return ctx.retry


async def shrink(ctx: RunContext, label: str) -> str:
    ctx.request_compaction()
    return await work(ctx, label)


async def delegate(ctx: RunContext, label: str) -> list[str]:
    """The last two children's prompts differ at each attempt, so only their positions tell them apart."""
    await begin(ctx, label)
    prompts = ["quick", "slow", f"quick-varying {secrets.token_hex(4)}", f"slow-varying {secrets.token_hex(4)}"]
    return [child.output for child in await asyncio.gather(*(run_child("child", prompt) for prompt in prompts))]


async def nap(ctx: RunContext, label: str) -> str:
    await begin(ctx, label)
    await sleep("1d")
    await sleep("36500d")
    return "rested"


async def listen(ctx: RunContext, label: str) -> list[str | None]:
    await begin(ctx, label)
    return [await receive("First?"), await receive("Second?")]


async def picky(ctx: RunContext, output):
    await begin(ctx, f"validate {output}", held=output == "held")
    if ctx.retry < 3:
        raise ModelRetry("Try harder")
    return output


class Forgetful(AbstractCapability):
    async def compact_history(self, ctx, request):
        Probe().note("compaction", "served")
        part = CompactionPart("Summary")
        return CompactionResult(messages=[ModelResponse([part]), *request.messages[-2:]], part=part, handler="test")


TOOLS = [
    *map(Tool, (work, remember, meddle, shrink, delegate, nap, listen)),
    Tool(flaky, max_retries=3),
    Tool(flaky, name="shaky", max_retries=3),
    Tool(work, name="charge", metadata=UNSAFE_TO_REPEAT),
    Tool(work, name="guarded", requires_approval=True),
]


def contents(messages):
    """What the prompts, results, retries, summaries and answers say."""
    return [part.content for message in messages for part in message.parts if part.part_kind != "tool-call"]


def define(names, *turns, validator=None, **options):
    """An agent for each name. A turn is a list of calls, or a text in which `{}` is the prompt's first word."""

    def respond(messages, info):
        # A compaction loses responses, so each bears its number.
        responses = [message for message in messages if isinstance(message, ModelResponse)]
        number = 1 + (int(responses[-1].provider_response_id) if responses else 0)
        shown = contents(messages)
        Probe().note("request", number, shown=shown)
        if isinstance(turn := turns[number - 1], str):
            parts = [TextPart(turn.format(shown[0].split()[0]))]
        else:
            parts = [ToolCallPart(*each, f"call_{place}") for place, each in enumerate(turn)]
        usage = RequestUsage(input_tokens=100, output_tokens=10)
        return ModelResponse(parts, usage=usage, provider_response_id=str(number))

    for name in names.split():
        AGENTS[name] = Agent(FunctionModel(respond, model_name="scripted"), name=name, tools=TOOLS, **options)
        if validator:
            AGENTS[name].output_validator(validator)


def call(tool, label, **arguments):
    return tool, {"label": label, **arguments}


def answer(number):
    return "final_result", {"response": number}


HELD = call("work", "unfinished", held=True)

define(
    "cut_off taken_over",
    [call("remember", "earlier")],
    [call("meddle", "finished"), HELD],
    [call("remember", "later")],
    "early",
    "done",
)
define("unsafe_blocked unsafe_cut_off", [call("charge", "paid"), call("charge", "in doubt", held=True)], "done")

define("tool_retries", *([call("flaky", f"flaky {n}")] for n in range(4)), "done")
define(
    "tool_retries_cut_off",
    *([call("flaky", f"flaky {n}"), call("shaky", f"shaky {n}", held=n == 2)] for n in range(4)),
    "done",
)
define("output_retries", "a", "b", "c", "done", validator=picky, retries=3)
define("validator_cut_off", "a", "b", "held", "done", validator=picky, retries=3)
define(
    "output_retries_cut_off",
    [answer(0)],
    [answer(1)],
    [answer(2), HELD],
    [answer(3)],
    validator=picky,
    retries=3,
    output_type=int,
    end_strategy="exhaustive",
)

define("undelivered", [call("meddle", "finished")], [call("work", "later")], "early", "done")

for name, beside in (("compacted compaction_requested", []), ("compaction_cut_off", [HELD])):
    define(
        name,
        [call("work", "forgotten")],
        [call("shrink", "shrink"), *beside],
        [call("work", "next")],
        [call("work", "last")],
        "done",
        capabilities=[Forgetful()],
    )

define("parent", [call("work", "finished"), call("delegate", "parked")], "done")
define("child", [call("work", "child")], "{} done")
define("asleep", [call("work", "finished"), call("nap", "parked")], "done")
define("listening", [call("work", "finished"), call("listen", "parked")], "done")

define(
    "approval_open approval_answered",
    [call("remember", "finished"), call("guarded", "wanted"), call("guarded", "unwanted")],
    [call("remember", "later")],
    "done",
)
define("chat", [call("remember", "earlier")], "one", "two", [call("remember", "later")], "three")
define(
    "completed",
    [call("remember", LONG)],
    [call("remember", "second")],
    "done",
    [call("remember", "followed")],
    "done again",
    instructions="Be careful. " * 60,
)
