"""Leaving ordinary messages out of Pydantic AI's searches changes nothing that a model, a tool or a user sees."""

import random
from copy import deepcopy
from dataclasses import asdict

import pytest
from pydantic_ai import (
    CompactionPart,
    ModelRequest,
    ModelResponse,
    ModelRetry,
    RunContext,
    TextPart,
    ThinkingPart,
    Tool,
    ToolReturn,
    UserPromptPart,
)
from pydantic_ai.exceptions import ModelHTTPError
from pydantic_ai.models.fallback import FallbackModel
from pydantic_ai.models.function import FunctionModel

from support.cases import EARLIER, PING, PNG, Case
from support.comparing import dumped, durable, plain
from turnkeeper_workers.kinds.pydantic_ai.skimming import SkimmingNode

EVENTS = {
    "a retry": [("refuse", {})],
    "an unknown tool": [("nope", {})],
    "two calls": [("ping", {"text": "a"}), ("look", {})],
    "an image": [("image", {})],
    "a message": [("note", {})],
    "a search": [("search_tools", {"queries": ["hidden"]})],
    "a hidden tool": [("hidden", {})],
    "a new tool": [("install", {})],
    "an edit of the first message": [("forget", {})],
    "a refused answer": "too soon",
    "a compaction": [("ping", {"text": "compact"})],
    "another model": [("ping", {"text": "fail over"})],
}
OPTIONS = {
    "instructions": {"instructions": "Be careful."},
    "a system prompt": {"system_prompt": "You audit."},
    "settings": {"model_settings": {"temperature": 0.5}},
}
HISTORIES = [
    [],
    EARLIER * 4,
    [ModelRequest([UserPromptPart("Hello")], instructions="Be bold."), ModelResponse([TextPart("Hi")])] * 3,
]


class Mixed(Case):
    """Stretches of plain turns, between turns of each other sort."""

    def __init__(self, seed):
        seeded, turns = random.Random(seed), []
        for name in seeded.sample(sorted(EVENTS), 6):
            turns += [*[PING] * seeded.randint(0, 3), EVENTS[name]]
        history = [*map(deepcopy, seeded.choice(HISTORIES))]
        super().__init__([*turns, PING, PING, PING], options={"message_history": history})
        self.requests, self.looks = [], []
        options = {name: value for each in OPTIONS.values() for name, value in each.items() if seeded.random() < 0.6}
        tools = [self.ping, self.refuse, self.look, self.image, self.note, self.install, self.forget]
        agent = self.build(tools=[*tools, Tool(self.hidden, defer_loading=True)], retries=9, **options)
        agent.model = FallbackModel(FunctionModel(self._respond_or_fail, model_name="scripted first"), agent.model)
        agent.output_validator(self._insist)

    def refuse(self) -> str:
        raise ModelRetry("Again")

    def look(self, ctx: RunContext) -> int:
        self.looks.append(dumped(ctx.messages))
        return len(ctx.messages)

    def image(self) -> ToolReturn:
        return ToolReturn("seen", content=["Look:", PNG])

    def note(self, ctx: RunContext) -> None:
        ctx.enqueue("Soon")
        ctx.enqueue("At the end", priority="when_idle")

    def install(self) -> None:
        self.agent.tool_plain(name="installed")(lambda: "here")

    def forget(self, ctx: RunContext) -> None:
        ctx.messages[0].parts[-1].content = "Forgotten"

    def hidden(self) -> str:
        return "found"

    def _insist(self, output):
        if output == "too soon":
            raise ModelRetry("Go on")
        return output

    def _respond_or_fail(self, messages, info):
        if "fail over" in str(messages[-1]):
            raise ModelHTTPError(503, "scripted first")
        return self._respond(messages, info)

    def _respond(self, messages, info):
        temperature = (info.model_settings or {}).get("temperature")
        self.requests.append((dumped(messages), temperature, asdict(info.model_request_parameters)))
        response = super()._respond(messages, info)
        first = CompactionPart("Summary") if "compact" in str(messages[-1].parts) else ThinkingPart("Hm")
        response.parts = [first, *response.parts]
        return response


@pytest.mark.parametrize("seed", range(24))
def test_a_long_mixed_run_equals_a_plain_one(seed, embedded_settings, monkeypatch):
    skipped, skipping = [], SkimmingNode._skipping
    monkeypatch.setattr(
        SkimmingNode, "_skipping", lambda node, each: skipped.extend(each[node._span]) or skipping(node, each)
    )
    expected, actual = Mixed(seed), Mixed(seed)
    outcome = plain(expected)

    assert outcome["output"] == "done"
    assert durable(actual, embedded_settings, remember=bool(seed % 2)) == outcome
    assert (actual.requests, actual.looks, actual.effects) == (expected.requests, expected.looks, expected.effects)
    assert skipped


def test_instructions_that_read_the_history_see_all_of_it(embedded_settings):
    case = Case([PING] * 5)
    case.build(tools=[case.ping], instructions=lambda ctx: f"{len(ctx.messages)} so far")
    durable(case, embedded_settings, remember=True)

    assert [instructions for _, instructions, _ in case.sent] == [f"{n} so far" for n in range(1, 12, 2)]


def test_a_tool_class_that_prepares_itself_sees_the_whole_history(embedded_settings):
    case, seen = Case([PING] * 5), []

    class Watchful(Tool):
        async def prepare_tool_def(self, ctx):
            seen.append(len(ctx.messages))
            return self.tool_def

    case.build(tools=[Watchful(case.ping)])
    durable(case, embedded_settings, remember=True)

    assert seen == [1, 3, 5, 7, 9, 11]
