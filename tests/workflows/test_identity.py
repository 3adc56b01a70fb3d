"""Which stored step a call is, when the code has changed or a person has seen a result."""

import asyncio
import itertools

import pytest
from pydantic_ai import Agent, ApprovalRequired, ModelResponse, RunContext, TextPart, Tool
from pydantic_ai.models.function import FunctionModel

from support.scripted import work
from support.stepping import agent_calling
from support.waiting import event_types
from turnkeeper_workers import approval, receive, run_child, sleep, step, workflow

pytestmark = pytest.mark.parametrize("settings", ["embedded"], indirect=True)
AS_WORKFLOW = workflow(name="agent")
EITHER = pytest.mark.parametrize("wrap", [AS_WORKFLOW, agent_calling], ids=["workflow", "tool"])


def numbering(name):
    """An agent whose scripted model never says the same thing twice."""
    numbers = itertools.count(1)

    def respond(messages, info):
        return ModelResponse([TextPart(f"{name} {next(numbers)} on {messages[0].parts[0].content}")])

    return Agent(FunctionModel(respond, model_name="scripted"), name=name)


@pytest.fixture
def writer():
    return numbering("writer")


@pytest.fixture
def critic():
    return numbering("critic")


@pytest.fixture
def deploy(play, writer, critic):
    """Run the old code until it waits for a message, then wake the run on the new."""

    def deploy(wrap, old, new):
        async def before() -> None:
            await old()
            await receive()

        async def after() -> str:
            result = await new()
            await receive()
            return str(result)

        after.__name__ = before.__name__
        run = play(wrap(before), writer, critic)
        run.send("Go on")
        return play(wrap(after), writer, critic, run=run)

    return deploy


def test_the_text_that_a_tool_puts_to_a_person_is_the_one_that_is_published(play, writer):
    async def publish(ctx: RunContext[None]) -> str:
        text = (await run_child(writer, "tea")).output
        if not ctx.tool_call_approved:
            raise ApprovalRequired({"text": text})
        return text

    run = play(agent_calling(publish), writer)
    [request] = run.waiting_for
    run.approve()

    assert play(agent_calling(publish), writer, run=run).output == request.metadata["text"] == "writer 1 on tea"
    assert run.children == 1


@EITHER
def test_a_new_call_to_another_agent_gets_its_own_result(deploy, writer, critic, wrap):
    async def new():
        return [(await run_child(each, "tea")).output for each in (critic, writer)]

    run = deploy(wrap, lambda: run_child(writer, "tea"), new)

    assert (run.output, run.children) == ("['critic 1 on tea', 'writer 1 on tea']", 2)


def test_a_tool_that_was_renamed_during_its_approval_blocks_the_run_until_it_is_back(play, probe):
    async def refund() -> str:
        return await work("refund")

    old, new = (agent_calling(Tool(refund, name=name, requires_approval=True)) for name in ("refund", "pay_back"))
    (run := play(old)).approve()

    assert play(new, run=run).status == "blocked" and 'tool "refund"' in run.reason
    run.resume()
    assert (play(old, run=run).output, probe.starts) == ("refund ok", {"refund": 1})


@EITHER
def test_named_steps_may_change_their_order_and_their_arguments(deploy, writer, probe, wrap):
    async def old():
        await step("a", work, "a")
        await run_child(writer, "tea", step="draft")

    async def new():
        draft = await run_child(writer, "coffee", step="draft")
        return [await step("b", work, "b"), draft.output, await step("a", work, "other")]

    assert deploy(wrap, old, new).output == "['b ok', 'writer 1 on tea', 'a ok']"
    assert probe.starts == {"a": 1, "b": 1}


@EITHER
def test_a_stored_step_can_be_given_a_name(deploy, writer, wrap):
    run = deploy(wrap, lambda: run_child(writer, "tea"), lambda: run_child(writer, "tea", step="draft"))

    assert (run.status, run.children) == ("completed", 1)


@EITHER
@pytest.mark.parametrize(
    ("new", "message"),
    [
        (
            lambda: step("it", int),
            'stored as run_child() of "writer", and is now step()',
        ),
        (lambda: asyncio.gather(step("b", int), step("b", int)), 'two steps named "b"'),
        (lambda: sleep(1, step="it"), "and is now sleep()"),
        (lambda: run_child("critic", "tea", step="it"), 'and is now run_child() of "critic"'),
    ],
)
def test_a_name_that_is_used_twice_or_for_something_else_is_an_error(deploy, wrap, new, message):
    run = deploy(wrap, lambda: run_child("writer", "tea", step="it"), new)

    assert run.error.type == "StepConflict" and message in run.error.message


def test_a_workflow_blocks_if_an_unnamed_steps_arguments_have_changed(deploy, writer):
    run = deploy(AS_WORKFLOW, lambda: run_child(writer, "tea"), lambda: run_child(writer, "coffee"))

    assert (run.status, run.children) == ("blocked", 1) and 'Give it a name, with step="..."' in run.reason


def test_in_a_tool_the_first_arguments_count_and_an_event_says_so(deploy, writer):
    run = deploy(agent_calling, lambda: run_child(writer, "tea"), lambda: run_child(writer, "coffee"))

    assert "writer 1 on tea" in run.output and event_types(run).count("step.changed") == 1


@EITHER
def test_unnamed_steps_are_found_by_their_arguments_in_any_order(deploy, writer, wrap):
    async def each(*topics):
        return [(await run_child(writer, topic)).output for topic in topics]

    run = deploy(wrap, lambda: each("tea", "coffee"), lambda: each("coffee", "tea"))

    assert run.output == "['writer 2 on coffee', 'writer 1 on tea']"


@EITHER
def test_an_approval_counts_only_for_what_the_person_saw(play, wrap):
    def asking(amount):
        async def pay() -> str:
            return f"{await approval('Pay?', details={'amount': amount}, step='sign-off')} for {amount}"

        return wrap(pay)

    (run := play(asking(5))).approve()
    [request] = play(asking(500), run=run).waiting_for
    assert (request.prompt, request.args) == ("Pay?", {"amount": 500})
    run.deny()

    assert play(asking(500), run=run).output == "False for 500"


@pytest.mark.parametrize("is_one_line", [False, True])
def test_after_its_approval_a_tool_gets_a_new_child_only_from_another_line(play, writer, is_one_line):
    numbers = itertools.count(1)

    async def plan_then_do(ctx: RunContext[None]) -> str:
        if not ctx.tool_call_approved:
            raise ApprovalRequired({"plan": (await run_child(writer, "the plan")).output})
        return (await run_child(writer, "the work")).output

    async def draft(ctx: RunContext[None]) -> str:
        text = (await run_child(writer, f"draft {next(numbers)}")).output
        if not ctx.tool_call_approved:
            raise ApprovalRequired({"text": text})
        return text

    agent = agent_calling(draft if is_one_line else plan_then_do)
    (run := play(agent, writer)).approve()

    assert play(agent, writer, run=run).output == ("writer 1 on draft 1" if is_one_line else "writer 2 on the work")
