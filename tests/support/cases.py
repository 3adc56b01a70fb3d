"""Agents on scripted models that use the parts of Pydantic AI which hold state between turns."""

from dataclasses import dataclass, field, replace
from datetime import date
from typing import ClassVar

from pydantic import BaseModel
from pydantic_ai import (
    AbstractToolset,
    Agent,
    BinaryContent,
    CompactionPart,
    FunctionToolset,
    ImageUrl,
    ModelRequest,
    ModelResponse,
    ModelRetry,
    RunContext,
    TextPart,
    ToolCallPart,
    ToolReturn,
    UsageLimits,
    UserPromptPart,
)
from pydantic_ai.capabilities import (
    AbstractCapability,
    Capability,
    CapabilityState,
    CompactionResult,
    Hooks,
    ProcessEventStream,
    ProcessHistory,
)
from pydantic_ai.exceptions import ToolFailed
from pydantic_ai.models.function import DeltaToolCall, FunctionModel

CASES = {}
PNG = BinaryContent(b"\x89PNG\r\n\x1a\n\x00\xff", media_type="image/png")


@dataclass
class Case:
    """`turns` are the model's responses, in order: a text, or a list of (tool, arguments)."""

    turns: list
    prompt: object = "Go"
    options: dict = field(default_factory=dict)
    error: str = ""
    sent: list = field(default_factory=list)
    """What each request showed the model."""
    effects: list = field(default_factory=list)

    def build(self, **options):
        model = FunctionModel(self._respond, stream_function=self._stream, model_name="scripted")
        self.agent = Agent(model, name="case", **options)
        return self.agent

    def ping(self, text: str = "") -> str:
        self.effects.append(f"ping {text}")
        return f"pong {text}"

    def _respond(self, messages, info):
        shown = [[(part.part_kind, _text(part)) for part in message.parts] for message in messages]
        self.sent.append((shown, info.instructions, [tool.name for tool in info.function_tools]))
        turn = self.turns[len(self.sent) - 1] if len(self.sent) <= len(self.turns) else "done"
        if isinstance(turn, str):
            return ModelResponse([TextPart(turn)])
        return ModelResponse([ToolCallPart(*(*call, f"call_{place}")[:3]) for place, call in enumerate(turn)])

    async def _stream(self, messages, info):
        for place, part in enumerate(self._respond(messages, info).parts):
            if isinstance(part, TextPart):
                yield part.content
            else:
                yield {place: DeltaToolCall(part.tool_name, part.args_as_json_str(), tool_call_id=part.tool_call_id)}


def _text(part):
    if hasattr(part, "model_response_str"):
        return part.model_response_str()
    return content if isinstance(content := getattr(part, "content", None), str) else None


def case(*turns, **fields):
    def register(build):
        def make(folder):
            made = Case(list(turns), **fields)
            build(made)
            return made

        CASES[build.__name__] = make

    return register


def from_calls(calls, *more):
    def make(folder):
        made, built = Case([[(*call, f"call_{n}")] for n, call in enumerate(calls.made)]), calls.build(folder)
        toolsets = [each for each in built if isinstance(each, AbstractToolset)]
        made.build(toolsets=toolsets, capabilities=[each for each in [*built, *more] if each not in toolsets])
        return made

    return make


def observing(seen):
    class Observer(AbstractCapability):
        async def on_event(self, ctx, *, event):
            if event.event_kind == "enqueued_messages":
                seen.append(f"enqueued:{event.messages[0].parts[0].content}")
            elif hasattr(event, "text"):
                seen.append(f"event:{event.text}")

    return Observer()


class Report(BaseModel):
    score: int


PING = [("ping", {})]
REPORT = [("final_result", {"score": 1})]
EARLIER = [ModelRequest([UserPromptPart("Hello")]), ModelResponse([TextPart("Hi")])]


@case(PING, PING)
def long_instructions_and_system_prompts(it):
    agent = it.build(tools=[it.ping], instructions="Be careful. " * 100, system_prompt="You audit.")
    agent.instructions(lambda ctx: f"This is step {ctx.run_step}, after {ctx.usage.requests} requests.")
    agent.system_prompt(lambda: it.effects.append("system prompt") or "Once only.")


@case(PING, [("spend", {})], [("spend", {})], PING)
def capabilities_declare_state(it):
    @dataclass
    class Counts:
        calls: int = 0

    @dataclass
    class Counting(AbstractCapability):
        counts: ClassVar[CapabilityState[Counts]] = CapabilityState(Counts)
        spent: ClassVar[CapabilityState[set[int]]] = CapabilityState(set[int], tool_access="copy")

        async def after_tool_execute(self, ctx, *, result, **_):
            self.counts(ctx).calls += 1
            return f"{result}, call {self.counts(ctx).calls}, spent {self.spent(ctx)}"

    def spend(ctx: RunContext) -> str:
        counting.spent(ctx).add(len(counting.spent(ctx)))
        return "spent"

    it.build(tools=[it.ping, spend], capabilities=[counting := Counting()])


@case(*[PING] * 3, error="ToolRetriesExceeded")
def a_tool_runs_out_of_retries(it):
    @it.build(retries=2).tool
    def ping(ctx: RunContext) -> str:
        it.effects.append(ctx.retry)
        raise ModelRetry("Again")


@case(
    *[[("flaky", {"fails": fails})] for fails in (True, False, True, False)],
    [("flaky", {"fails": "maybe"})],
    [("nope", {})],
)
def a_success_resets_a_tools_retries(it):
    @it.build().tool
    def flaky(ctx: RunContext, fails: bool) -> int:
        it.effects.append(ctx.retry)
        if fails:
            raise ModelRetry("Again")
        return ctx.retry


@case([("refuse", {})], [("invalid", {})])
def failures_that_the_model_is_told_of(it):
    agent = it.build()

    @agent.tool_plain
    def refuse() -> str:
        it.effects.append("refuse")
        raise ToolFailed("No such order")

    @agent.tool_plain
    def invalid() -> Report:
        it.effects.append("invalid")
        return Report(score="high")


def _picky(it, **options):
    @it.build(tools=[it.ping], **options).output_validator
    def picky(ctx: RunContext, output):
        it.effects.append(ctx.retry)
        if ctx.retry < 2:
            raise ModelRetry("Try harder")
        return output


@case(REPORT, PING, REPORT, REPORT)
def an_output_validator_asks_again(it):
    _picky(it, output_type=Report, retries=3)


@case("one", "two", error="OutputRetriesExceeded")
def text_output_runs_out_of_retries(it):
    _picky(it, retries=1)


@case([("final_result", {"score": 3}), ("ping", {})])
def an_output_function_beside_a_tool(it):
    def file_report(score: int) -> Report:
        it.effects.append("filed")
        return Report(score=score * 2)

    it.build(tools=[it.ping], output_type=file_report, end_strategy="graceful")


@case([("submit", {}), ("ping", {})], REPORT)
def a_tool_submits_the_output(it):
    @it.build(tools=[it.ping], output_type=Report).tool(sequential=True)
    async def submit(ctx: RunContext) -> str:
        it.effects.append("submit")
        await ctx.submit_output("final_result", {"score": 7})
        return "submitted"


@case(*[[("ping", {"text": str(n) * 700})] for n in range(6)])
def a_sliding_window(it):
    it.build(tools=[it.ping], capabilities=[ProcessHistory(lambda messages: messages[:1] + messages[1:][-2:])])


@case(PING, PING, PING)
def a_processor_rewrites_old_messages_in_place(it):
    def shorten(messages):
        for part in (part for message in messages[:-1] for part in message.parts if part.part_kind == "tool-return"):
            part.content["text"] += "!"
        return messages

    it.build(capabilities=[ProcessHistory(shorten)]).tool_plain(name="ping")(lambda: {"text": "pong"})


@case(PING, PING, PING, options={"message_history": EARLIER})
def a_processor_copies_every_message(it):
    it.build(
        tools=[it.ping],
        capabilities=[ProcessHistory(lambda messages: [replace(each) for each in messages[1:] or messages])],
    )


@case(PING, prompt=None, options={"message_history": [*EARLIER, ModelRequest([UserPromptPart("And now?")])]})
def a_history_that_ends_with_a_request(it):
    it.build().tool(name="ping")(lambda ctx: str(ctx.prompt))


@case(prompt=None, options={"message_history": [EARLIER[0], ModelResponse([ToolCallPart("ping", {}, "old")])]})
def a_history_that_ends_with_tool_calls(it):
    it.build(tools=[it.ping])


@case(PING, prompt=["What is this?", PNG, ImageUrl("https://example.com/a.png")])
def a_multimodal_prompt(it):
    it.build().tool(name="ping")(lambda ctx: [each.media_type for each in ctx.prompt[1:]])


@case([("rich", {})], [("image", {})], [("typed", {})], [("lookalike", {})])
def results_of_every_shape(it):
    agent = it.build()
    agent.tool_plain(name="rich")(lambda: ToolReturn("seen", content=["Look:", PNG], metadata={"id": 1}))
    agent.tool_plain(name="image")(lambda: [PNG, "caption"])
    agent.tool_plain(name="typed")(lambda: {"report": Report(score=1), "on": date(2026, 1, 2), "raw": b"\xff"})
    agent.tool_plain(name="lookalike")(lambda: {"kind": "image-url", "url": "https://example.com/a.png"})


@case([("note", {})], PING, "first answer")
def enqueued_messages(it):
    @it.build(tools=[it.ping]).tool
    def note(ctx: RunContext) -> str:
        it.effects.append("note")
        ctx.enqueue("Soon")
        ctx.enqueue("At the end", priority="when_idle")
        return "noted"


@case([("delegate", {})], PING)
def a_sub_agent_adds_its_usage(it):
    @it.build(tools=[it.ping]).tool
    async def delegate(ctx: RunContext) -> str:
        it.effects.append("delegate")
        return (await Agent("test").run("Help", usage=ctx.usage)).output


@case(PING, PING)
def metadata_that_a_tool_changes(it):
    @it.build(metadata={"seen": 0}).tool
    def ping(ctx: RunContext) -> int:
        ctx.metadata["seen"] += 1
        return ctx.metadata["seen"]


@case(*[PING] * 3, options={"usage_limits": UsageLimits(request_limit=2)}, error="UsageLimitExceeded")
def a_usage_limit_holds_over_all_turns(it):
    it.build(tools=[it.ping])


@case(PING, [("later", {})], PING)
def a_toolset_that_changes_with_the_step(it):
    later = FunctionToolset()
    later.add_function(lambda: "here", name="later")
    it.build(tools=[it.ping], toolsets=[lambda ctx: later if ctx.run_step == 2 else None])


@case([("load_capability", {"id": "pinging"})], PING)
def a_capability_loaded_on_demand(it):
    it.build(capabilities=[Capability(id="pinging", description="Pings", tools=[it.ping], defer_loading=True)])


@case([("ping", {"text": "a"}, "same"), ("ping", {"text": "b"}, "same")], error="UnexpectedModelBehavior")
def one_id_twice_in_a_response(it):
    it.build(tools=[it.ping])


@case("bad", PING)
def a_hook_rejects_a_response(it):
    def reject(ctx, *, request_context, response):
        if response.text == "bad":
            raise ModelRetry("Not that")
        return response

    it.build(tools=[it.ping], capabilities=[Hooks(after_model_request=reject)])


@case(PING, PING)
def an_agent_that_streams(it):
    async def handler(ctx, events):
        async for _ in events:
            pass

    it.build(tools=[it.ping], capabilities=[ProcessEventStream(handler)])


@case(PING)
def hooks_that_finish_and_rescue_a_run(it):
    def ping():
        raise OSError("gone")

    def rescue(ctx, *, call, tool_def, args, error):
        return f"rescued from {error}"

    def sign(ctx, *, result):
        it.effects.append(len(result.new_messages()))
        return replace(result, output=f"{result.output}, signed")

    it.build(tools=[ping], capabilities=[Hooks(tool_execute_error=rescue, after_run=sign)])


@case([("shrink", {})], PING, PING)
def a_tool_requests_compaction(it):
    class Forgetful(AbstractCapability):
        async def compact_history(self, ctx, request):
            part = CompactionPart("Summary")
            return CompactionResult(messages=[ModelResponse([part]), *request.messages[-2:]], part=part, handler="test")

    @it.build(tools=[it.ping], capabilities=[Forgetful()]).tool
    def shrink(ctx: RunContext) -> str:
        ctx.request_compaction()
        return "asked"
