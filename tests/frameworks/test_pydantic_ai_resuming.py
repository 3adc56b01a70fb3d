"""A turn that goes on amid its calls gives them the context of a plain run, and loses no result or answer."""

import pytest
from pydantic_ai import Agent, ApprovalRequired, CallDeferred, ModelResponse, RunContext, TextPart, Tool, ToolCallPart
from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.models.function import FunctionModel

from support.stepping import agent_calling
from support.waiting import results
from turnkeeper_workers import sleep


def calling_all(*tools, **options):
    """Its scripted model calls every tool at once, and then answers with their results."""

    def respond(messages, info):
        if len(messages) == 1:
            return ModelResponse([ToolCallPart(tool.name, {}) for tool in info.function_tools])
        return ModelResponse([TextPart(", ".join(str(part.content) for part in messages[-1].parts))])

    return Agent(FunctionModel(respond, model_name="scripted"), name="agent", tools=tools, **options)


async def nap() -> str:
    await sleep("1h")
    return "rested"


@pytest.fixture
def play(client, make_stepper, finish):
    return lambda agent, run=None: finish(make_stepper(agent), run or client.start("agent", "Go")).refresh()


def test_tools_are_prepared_as_they_were_before_the_response(play):
    seen = []

    async def prepare(ctx, tool):
        seen.append((ctx.run_step, len(ctx.messages), ctx.usage.requests, ctx.usage.input_tokens))
        return tool

    assert play(calling_all(Tool(nap, prepare=prepare))).output == "rested"
    assert seen[0] == seen[1] == (1, 1, 0, 0)


def test_a_resumed_call_has_the_validation_context_and_no_instructions_are_made_again(play):
    made = []

    async def look(ctx: RunContext[None]) -> str:
        await sleep("1h")
        return ctx.validation_context

    agent = calling_all(look, validation_context=lambda ctx: f"step {ctx.run_step}")
    agent.instructions(lambda: made.append(1) or "Be brief.")

    assert (play(agent).output, len(made)) == ("step 1", 2)


def test_a_tool_that_hides_itself_once_called_keeps_its_result(play):
    calls = []

    async def unless_called(ctx, tool):
        return None if calls else tool

    def claim() -> str:
        calls.append(1)
        return "claimed"

    run = play(calling_all(Tool(claim, prepare=unless_called), nap))

    assert (results(run), run.status, calls) == (["claimed", "rested"], "completed", [1])


def test_a_hooks_clean_up_after_a_turn_reaches_no_later_turn(play):
    sent = []

    class Scrubbing(AbstractCapability):
        async def wrap_run(self, ctx, *, handler):
            try:
                return await handler()
            finally:
                ctx.usage.input_tokens += 10**6
                for message in ctx.messages[:1]:
                    message.parts[0].content = "Scrubbed"

        async def before_model_request(self, ctx, request_context):
            sent.append((request_context.messages[0].parts[0].content, ctx.usage.input_tokens < 10**6))
            return request_context

    assert play(agent_calling(Tool(lambda: "ok", name="look"), times=3, capabilities=[Scrubbing()])).output == "ok"
    assert sent == [("Go", True)] * 4


def test_a_supplied_result_counts_after_the_tool_has_become_a_function(play):
    def outside() -> str:
        raise CallDeferred

    run = play(agent_calling(Tool(outside, name="look")))
    run.supply("supplied")

    assert play(agent_calling(Tool(lambda: "computed", name="look")), run).output == "supplied"


def test_an_approval_counts_after_the_tool_has_been_declared_to_need_one(client, make_stepper, play):
    def asking() -> str:
        raise ApprovalRequired

    stepper, run = make_stepper(agent_calling(Tool(asking, name="refund"))), client.start("agent", "Go")
    while stepper.step():
        pass

    assert (
        play(agent_calling(Tool(lambda: "refunded", name="refund", requires_approval=True)), run).output == "refunded"
    )
